//! Lets the requests that are ready together share a round trip, with no timer.
//!
//! A request is sent at once if no other is under way. Otherwise it is queued for a task, which
//! sends all that is queued, waits for the replies, and starts over.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cache_core::store::StoreError;
use futures_util::future::join_all;
use tokio::sync::{mpsc, oneshot};

use super::command::Batch;
use super::link::Link;
use super::step::{Answer, Request, SlotStep, Step};
use crate::error::{Result, closed, malformed};

/// The most steps and bytes in a command that requests share, so that it does not hold up Redis for long.
const MAX_STEPS: usize = 128;
const MAX_BYTES: usize = 256 << 10;

pub(super) struct Sender {
    link: Arc<Link>,
    /// Needs no bound: each request in it comes from a caller that awaits the answer.
    queue: mpsc::UnboundedSender<(Request, Caller)>,
    under_way: AtomicUsize,
}

type Caller = oneshot::Sender<Outcome>;

enum Outcome {
    Answered(Answer),
    Failed(StoreError),
    /// There is no connection. Writes wait longer for one than reads do, so each caller goes on alone.
    Disconnected(Request),
}

/// Counts a request as under way until it ends or is cancelled.
struct UnderWay<'a>(&'a AtomicUsize);

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Sender {
    pub(super) fn start(link: &Arc<Link>) -> Self {
        let (queue, requests) = mpsc::unbounded_channel();
        link.router
            .tasks
            .spawn(send_queued(Arc::clone(link), requests));
        Self {
            link: Arc::clone(link),
            queue,
            under_way: AtomicUsize::new(0),
        }
    }

    pub(super) async fn send(&self, mut request: Request) -> Result<Answer> {
        let may_share = self.may_share(&request);
        let is_alone = !may_share || self.under_way.fetch_add(1, Relaxed) == 0;
        let _under_way = may_share.then(|| UnderWay(&self.under_way));
        if !is_alone {
            let (caller, outcome) = oneshot::channel();
            self.queue.send((request, caller)).map_err(|_| closed())?;
            request = match outcome.await.map_err(|_| closed())? {
                Outcome::Answered(answer) => return Ok(answer),
                Outcome::Failed(error) => return Err(error),
                Outcome::Disconnected(request) => request,
            };
        }
        // Boxed, so that the future of a request that only waits is small.
        let answers = Box::pin(async move { Batch::new(&self.link, &[request]).send().await });
        answers.await?.pop().ok_or_else(malformed)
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
    requests: Vec<Request>,
    callers: Vec<Caller>,
    steps: usize,
    bytes: usize,
}

async fn send_queued(link: Arc<Link>, mut queue: mpsc::UnboundedReceiver<(Request, Caller)>) {
    while let Some(first) = queue.recv().await {
        // Tokio runs a task that was just woken next. Yield, so that other callers that are ready can
        // queue their requests first.
        tokio::task::yield_now().await;
        let (mut full, mut scripted, mut reads) =
            (Vec::new(), Shared::default(), Shared::default());
        let queued = [first]
            .into_iter()
            .chain(std::iter::from_fn(|| queue.try_recv().ok()));
        for (request, caller) in queued.filter(|(_, caller)| !caller.is_closed()) {
            let shared = if request.is_read() {
                &mut reads
            } else {
                &mut scripted
            };
            let (steps, bytes) = (request.steps.len().max(1), request.bytes());
            if shared.steps + steps > MAX_STEPS || shared.bytes + bytes > MAX_BYTES {
                full.push(take(shared));
            }
            (shared.steps, shared.bytes) = (shared.steps + steps, shared.bytes + bytes);
            shared.requests.push(request);
            shared.callers.push(caller);
        }
        let all = full.into_iter().chain([scripted, reads]);
        join_all(all.filter(|it| it.steps > 0).map(|it| it.send(&link))).await;
    }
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
                .for_each(|(to, it)| _ = to.send(Outcome::Disconnected(it))),
        }
    }
}
