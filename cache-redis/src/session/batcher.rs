//! Lets the requests of one kind that are ready together share a round trip, with no timer.
//!
//! A request is sent at once if no other is under way. Otherwise it is queued for a task, which sends
//! all that is queued whenever it has fewer than [`BATCHES_AT_ONCE`] batches under way.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};

use super::sender::Sender;
use crate::error::{Result, closed, malformed};

/// The most requests and bytes in a batch, so that one does not hold up Redis for long.
const MAX_REQUESTS: usize = 128;
const MAX_BYTES: usize = 256 << 10;

/// Enough to keep both ends busy. A full batch does not wait for that, nor does one for a shard.
const BATCHES_AT_ONCE: usize = 3;

/// A request of which several can be sent as one.
pub(super) trait Batched: Sized + Send + Sync + 'static {
    type Answer: Send;

    /// Only requests with the same number share a batch. `None` if it must go alone.
    ///
    /// A batch is sent while any of its callers waits. So a request must go alone if it could do
    /// harm by arriving after its caller has gone.
    fn group(&self, sender: &Sender) -> Option<u16>;

    /// Hashes of what it changes. No two requests of a batch change the same.
    fn targets(&self) -> impl Iterator<Item = u64> {
        std::iter::empty()
    }

    /// The size of the values that it carries.
    fn bytes(&self) -> usize {
        0
    }

    /// Gives an answer for each request, in order.
    fn send(
        sender: &Sender,
        batch: &[Self],
    ) -> impl Future<Output = Result<Vec<Result<Self::Answer>>>> + Send;
}

pub(super) struct Batcher<R: Batched> {
    sender: Arc<Sender>,
    /// Needs no bound: each request in it comes from a caller that awaits the answer.
    queue: mpsc::UnboundedSender<Queued<R>>,
    under_way: AtomicUsize,
}

struct Queued<R: Batched> {
    group: u16,
    request: R,
    answer: oneshot::Sender<Result<R::Answer>>,
}

/// Counts a request as under way until it ends or is cancelled.
struct UnderWay<'a>(&'a AtomicUsize);

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl<R: Batched> Batcher<R> {
    pub(super) fn start(sender: &Arc<Sender>) -> Self {
        let (queue, requests) = mpsc::unbounded_channel();
        sender
            .router
            .tasks
            .spawn(send_queued(Arc::clone(sender), requests));
        Self {
            sender: Arc::clone(sender),
            queue,
            under_way: AtomicUsize::new(0),
        }
    }

    pub(super) async fn run(&self, request: R) -> Result<R::Answer> {
        let is_alone = self.under_way.fetch_add(1, Relaxed) == 0;
        let _under_way = UnderWay(&self.under_way);
        let may_share = !is_alone && request.bytes() <= MAX_BYTES;
        let Some(group) = may_share.then(|| request.group(&self.sender)).flatten() else {
            // Boxed, so that the future of a request that only waits is small.
            let answers = Box::pin(async move { R::send(&self.sender, &[request]).await }).await;
            return answers?.pop().ok_or_else(malformed)?;
        };
        let (answer, answered) = oneshot::channel();
        self.queue
            .send(Queued {
                group,
                request,
                answer,
            })
            .map_err(|_| closed())?;
        answered.await.map_err(|_| closed())?
    }
}

async fn send_queued<R: Batched>(
    sender: Arc<Sender>,
    mut queue: mpsc::UnboundedReceiver<Queued<R>>,
) {
    let (mut waiting, mut under_way) = (VecDeque::new(), FuturesUnordered::new());
    loop {
        tokio::select! {
            biased;
            Some(()) = under_way.next() => {}
            Some(first) = queue.recv() => waiting.push_back(first),
            else => return,
        }
        // End every batch that has its answer: on a busy runtime the next turn is long in coming.
        while let Some(Some(())) = under_way.next().now_or_never() {}
        // Tokio runs a task that was just woken next. Yield, so that other callers that are ready
        // can queue their requests first.
        tokio::task::yield_now().await;
        waiting.extend(std::iter::from_fn(|| queue.try_recv().ok()));
        let is_sharded = sender.is_sharded();
        if is_sharded {
            waiting.make_contiguous().sort_by_key(|it| it.group);
        }
        let may_send =
            under_way.len() < BATCHES_AT_ONCE || waiting.len() >= MAX_REQUESTS || is_sharded;
        while may_send && !waiting.is_empty() {
            under_way.push(send_batch(&sender, take_batch(&mut waiting)));
        }
    }
}

/// Takes the requests at the front that can share a batch, and drops those whose callers have gone.
fn take_batch<R: Batched>(waiting: &mut VecDeque<Queued<R>>) -> Vec<Queued<R>> {
    let (mut batch, mut bytes) = (Vec::<Queued<R>>::new(), 0);
    let mut targets = foldhash::HashSet::default();
    while let Some(next) = waiting.front() {
        if next.answer.is_closed() {
            waiting.pop_front();
            continue;
        }
        bytes += next.request.bytes();
        let mut is_distinct = true;
        for target in next.request.targets() {
            is_distinct &= targets.insert(target);
        }
        let fits = batch.len() < MAX_REQUESTS && bytes <= MAX_BYTES && is_distinct;
        if batch
            .first()
            .is_some_and(|first| !fits || first.group != next.group)
        {
            break;
        }
        batch.extend(waiting.pop_front());
    }
    batch
}

async fn send_batch<R: Batched>(sender: &Sender, batch: Vec<Queued<R>>) {
    let (requests, mut callers): (Vec<_>, Vec<_>) =
        batch.into_iter().map(|it| (it.request, it.answer)).unzip();
    let all_gone = async {
        for caller in &mut callers {
            caller.closed().await;
        }
    };
    let answers = tokio::select! {
        biased;
        () = all_gone => return,
        answers = R::send(sender, &requests) => answers,
    };
    let error = answers.as_ref().err().cloned();
    let mut answers = answers.into_iter().flatten();
    for caller in callers {
        let missing = || Err(error.clone().unwrap_or_else(malformed));
        _ = caller.send(answers.next().unwrap_or_else(missing));
    }
}

/// For [`Batched::targets`].
pub(super) fn hash(target: &impl std::hash::Hash) -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::fast::FixedState::default(), target)
}
