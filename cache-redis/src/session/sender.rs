//! Lets the requests that are ready together share a round trip, with no timer.
//!
//! Requests are queued for a task. That sends all that is queued when no batch is in flight, or when there is
//! enough for another.

use std::future::poll_fn;
use std::mem::{swap, take};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use cache_core::store::StoreError;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::{Notify, oneshot};

use super::command::Batch;
use super::link::Link;
use super::step::{Answer, Request, SlotStep, Step};
use crate::error::{Result, closed, malformed};

/// The most steps and bytes in a command that requests share, so that it does not hold up Redis for long.
const MAX_STEPS: usize = 128;
const MAX_BYTES: usize = 256 << 10;

/// Once this many requests are queued, they are sent without waiting for the batches in flight. Redis then
/// works on one batch while this process works on another.
const FULL_BATCH: usize = 32;
/// A script with fewer requests than this first lets other callers add theirs.
const SMALL_BATCH: usize = 12;

pub(super) struct Sender {
    link: Arc<Link>,
    queue: Arc<Queue>,
}

/// Callers on all threads write to it, so it has CPU cache lines of its own.
#[derive(Default)]
#[repr(align(64))]
struct Queue {
    state: Mutex<QueueState>,
    /// Wakes the task.
    due: Notify,
}

#[derive(Default)]
struct QueueState {
    /// Needs no bound: each comes from a caller that awaits the answer.
    requests: Vec<(Request, Caller)>,
    has_batch_in_flight: bool,
    is_closed: bool,
}

/// The task's end of the queue. Dropping it fails the requests there, and all later ones.
struct Receiver(Arc<Queue>);

impl Drop for Receiver {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.is_closed = true;
        state.requests.clear();
    }
}

impl Queue {
    fn push(&self, request: Request) -> oneshot::Receiver<Outcome> {
        let (caller, outcome) = oneshot::channel();
        let mut state = self.state.lock();
        let is_waiting = state.has_batch_in_flight || !state.requests.is_empty();
        if !state.is_closed {
            state.requests.push((request, caller));
        }
        let is_due = !is_waiting || state.requests.len() == FULL_BATCH;
        drop(state);
        if is_due {
            self.due.notify_one();
        }
        outcome
    }
}

type Caller = oneshot::Sender<Outcome>;

enum Outcome {
    Answered(Answer),
    Failed(StoreError),
    /// There is no connection. Writes wait longer for one than reads do, so each caller goes on alone.
    Disconnected(Box<Request>),
}

impl Sender {
    pub(super) fn start(link: &Arc<Link>) -> Self {
        let queue = Arc::<Queue>::default();
        link.router
            .tasks
            .spawn(send_queued(Arc::clone(link), Receiver(Arc::clone(&queue))));
        Self {
            link: Arc::clone(link),
            queue,
        }
    }

    /// A request that can share a command is queued at once.
    pub(super) fn send(&self, request: Request) -> impl Future<Output = Result<Answer>> {
        if !self.may_share(&request) {
            return Either::Left(self.send_alone(request));
        }
        let outcome = self.queue.push(request);
        Either::Right(async move {
            let alone = match outcome.await.map_err(|_| closed())? {
                Outcome::Answered(answer) => return Ok(answer),
                Outcome::Failed(error) => return Err(error),
                Outcome::Disconnected(request) => self.send_alone(*request),
            };
            alone.await
        })
    }

    /// Boxed, so that the future of a request that only waits is small.
    fn send_alone(&self, request: Request) -> BoxFuture<'_, Result<Answer>> {
        Box::pin(async move {
            let mut answers = Batch::new(&self.link, &[request]).send().await?;
            answers.pop().ok_or_else(malformed)
        })
    }

    /// A shared command is sent while any of its callers waits. With shards, requests that are for
    /// different servers must not wait for each other.
    fn may_share(&self, request: &Request) -> bool {
        let context = &self.link.router.context;
        if request.is_read() {
            return !context.reads_keep_to_a_slot.load(Relaxed);
        }
        let may_bring_large_entry = |step: &Step| matches!(step, Step::Slot(key, SlotStep::Claim(_)) if self.link.habits.has_large_entries(key));
        (request.has_only_stamps() || !self.link.is_sharded())
            && request.steps.len() <= MAX_STEPS
            && request.bytes() <= MAX_BYTES
            && !request.must_not_be_late()
            && !request.steps.iter().any(may_bring_large_entry)
    }
}

/// The requests that share one command.
#[derive(Default)]
struct Shared {
    requests: SmallVec<[Request; 1]>,
    callers: SmallVec<[Caller; 1]>,
    steps: usize,
    bytes: usize,
}

async fn send_queued(link: Arc<Link>, receiver: Receiver) {
    let (queue, mut in_flight, mut taken) = (&*receiver.0, Vec::new(), Vec::new());
    let mut had_script = false;
    loop {
        tokio::select! {
            biased;
            () = any_ends(&mut in_flight) => {}
            () = queue.due.notified() => {}
        }
        // A script costs far more than its steps, so let the other callers that are ready queue theirs
        // first. For an MGET that would only leave Redis idle.
        if had_script && in_flight.is_empty() && queue.state.lock().requests.len() < SMALL_BATCH {
            tokio::task::yield_now().await;
        }
        {
            let mut state = queue.state.lock();
            if !in_flight.is_empty() && state.requests.len() < FULL_BATCH {
                continue;
            }
            swap(&mut state.requests, &mut taken);
            taken.retain(|(_, caller)| !caller.is_closed());
            state.has_batch_in_flight = !taken.is_empty() || !in_flight.is_empty();
        }
        if !taken.is_empty() {
            had_script = taken.iter().any(|(request, _)| !request.is_read());
        }
        in_flight.extend(share(&mut taken).map(|it| it.send(&link).boxed()));
    }
}

/// Waits until one of `commands` has ended, and removes it. `FuturesUnordered` would wake this task again
/// after each round of polls, and for that tokio wakes a second thread.
fn any_ends(commands: &mut Vec<BoxFuture<'_, ()>>) -> impl Future<Output = ()> {
    poll_fn(|task| {
        let before = commands.len();
        commands.retain_mut(|it| it.poll_unpin(task).is_pending());
        if commands.len() < before {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
}

/// Takes all of `queued` into as few commands as it can.
fn share(queued: &mut Vec<(Request, Caller)>) -> impl Iterator<Item = Shared> + use<> {
    let (mut full, mut scripted, mut reads) = (Vec::new(), Shared::default(), Shared::default());
    let room = queued.len().min(MAX_STEPS);
    for (request, caller) in queued.drain(..) {
        let shared = if request.is_read() {
            &mut reads
        } else {
            &mut scripted
        };
        let (steps, bytes) = (request.steps.len().max(1), request.bytes());
        if shared.steps + steps > MAX_STEPS || shared.bytes + bytes > MAX_BYTES {
            full.push(take(shared));
        }
        if shared.steps == 0 {
            (shared.requests, shared.callers) =
                (SmallVec::with_capacity(room), SmallVec::with_capacity(room));
        }
        (shared.steps, shared.bytes) = (shared.steps + steps, shared.bytes + bytes);
        shared.requests.push(request);
        shared.callers.push(caller);
    }
    full.into_iter()
        .chain([scripted, reads])
        .filter(|it| it.steps > 0)
}

impl Shared {
    async fn send(mut self, link: &Link) {
        let all_gone = async {
            for caller in &mut self.callers {
                caller.closed().await;
            }
        };
        let answers = tokio::select! {
            biased;
            answers = Batch::new(link, &self.requests).send_if_connected() => answers,
            () = all_gone => return,
        };
        let callers = self.callers.into_iter();
        match answers {
            Some(Ok(answers)) => callers
                .zip(answers)
                .for_each(|(to, it)| _ = to.send(Outcome::Answered(it))),
            Some(Err(error)) => callers.for_each(|to| _ = to.send(Outcome::Failed(error.clone()))),
            None => callers
                .zip(self.requests)
                .for_each(|(to, it)| _ = to.send(Outcome::Disconnected(Box::new(it)))),
        }
    }
}
