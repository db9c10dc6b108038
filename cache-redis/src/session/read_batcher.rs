//! Gathers concurrent reads into one MGET.
//!
//! A read goes straight to the connection if no other is in flight. Otherwise it is queued for a
//! task, which sends all that is queued when it runs, without waiting for a timer or an earlier
//! reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use super::large_caches::LargeCaches;
use crate::connection::{Command, Reply};
use crate::error::{Result, closed, malformed};
use crate::topology::{Request, RequestKind, Router};

/// The most keys in one MGET, so that one reply does not hold up the connection for long.
const MAX_KEYS: usize = 128;

/// How much of a value that may be large is asked for on the shared connection.
const FIRST_PART: usize = 64 << 10;

pub(super) struct ReadBatcher {
    router: Arc<Router>,
    large_caches: Arc<LargeCaches>,
    /// Needs no bound: each read in it comes from a caller that awaits the reply.
    queue: mpsc::UnboundedSender<QueuedRead>,
    in_flight: AtomicUsize,
}

struct QueuedRead {
    hash_slot: u16,
    key: Bytes,
    answer: oneshot::Sender<Result<Option<Bytes>>>,
}

/// Decrements the count of reads in flight when a read ends or is cancelled.
struct InFlightGuard<'a>(&'a AtomicUsize);

impl Drop for InFlightGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl ReadBatcher {
    pub(super) fn start(router: Arc<Router>) -> Self {
        let (queue, reads) = mpsc::unbounded_channel();
        let large_caches = Arc::<LargeCaches>::default();
        router
            .tasks
            .spawn(batch_reads(router.clone(), large_caches.clone(), reads));
        Self {
            large_caches,
            router,
            queue,
            in_flight: AtomicUsize::new(0),
        }
    }

    /// Notes that the Redis key `key` has, or is about to have, a value of `len` bytes.
    pub(super) fn note_length(&self, key: &[u8], len: usize) {
        self.large_caches.note(key, len);
    }

    pub(super) async fn read(&self, key: Bytes) -> Result<Option<Bytes>> {
        let hash_slot = self.router.hash_slot(&key);
        if self.large_caches.contains(&key) {
            return Box::pin(read_with_care(&self.router, hash_slot, key)).await;
        }
        let alone = self.in_flight.fetch_add(1, Relaxed) == 0;
        let _in_flight = InFlightGuard(&self.in_flight);
        if alone {
            let mut values = mget(&self.router, &self.large_caches, hash_slot, vec![key]).await?;
            return Ok(values.pop().and_then(Reply::into_bytes));
        }
        let (answer, answered) = oneshot::channel();
        let read = QueuedRead {
            hash_slot,
            key,
            answer,
        };
        self.queue.send(read).map_err(|_| closed())?;
        answered.await.map_err(|_| closed())?
    }
}

/// Drains the queue, and sends one MGET for each hash slot and each `MAX_KEYS` keys.
async fn batch_reads(
    router: Arc<Router>,
    large_caches: Arc<LargeCaches>,
    mut queue: mpsc::UnboundedReceiver<QueuedRead>,
) {
    while let Some(first) = queue.recv().await {
        // Tokio runs a task that was just woken next. Yield, so that other callers that are ready
        // can queue their reads first.
        tokio::task::yield_now().await;
        let rest = std::iter::from_fn(|| queue.try_recv().ok());
        let mut reads: Vec<QueuedRead> = std::iter::once(first).chain(rest).collect();
        reads.retain(|read| !read.answer.is_closed());
        reads.sort_by_key(|read| read.hash_slot);

        let mut reads = reads.into_iter().peekable();
        while let Some(hash_slot) = reads.peek().map(|read| read.hash_slot) {
            let same_slot =
                std::iter::from_fn(|| reads.next_if(|read| read.hash_slot == hash_slot));
            let batch = same_slot.take(MAX_KEYS).collect();
            router.tasks.spawn(send_batch(
                router.clone(),
                large_caches.clone(),
                hash_slot,
                batch,
            ));
        }
    }
}

async fn send_batch(
    router: Arc<Router>,
    large_caches: Arc<LargeCaches>,
    hash_slot: u16,
    batch: Vec<QueuedRead>,
) {
    let keys = batch.iter().map(|read| read.key.clone()).collect();
    match mget(&router, &large_caches, hash_slot, keys).await {
        Ok(values) => {
            for (read, value) in batch.into_iter().zip(values) {
                let _ = read.answer.send(Ok(value.into_bytes()));
            }
        }
        Err(error) => {
            for read in batch {
                let _ = read.answer.send(Err(error.clone()));
            }
        }
    }
}

/// Uses MGET even for one key: for a key of another type it returns nil, where GET fails.
async fn mget(
    router: &Router,
    large_caches: &LargeCaches,
    hash_slot: u16,
    keys: Vec<Bytes>,
) -> Result<Vec<Reply>> {
    let request = || Request::Command(Command::mget(keys.clone()));
    match router
        .run_with_retry(hash_slot, RequestKind::Data, request)
        .await?
    {
        Reply::Array(values) if values.len() >= keys.len() => {
            for (key, value) in keys.iter().zip(&values) {
                if let Reply::Bytes(bytes) = value {
                    large_caches.note(key, bytes.len());
                }
            }
            Ok(values)
        }
        _ => Err(malformed()),
    }
}

/// Reads the start of a value on the shared connection, and a long one again on the other.
async fn read_with_care(router: &Router, hash_slot: u16, key: Bytes) -> Result<Option<Bytes>> {
    let args = vec![key.clone(), "0".into(), FIRST_PART.to_string().into()];
    let start = Request::Command(Command {
        name: "GETRANGE",
        args,
    });
    // It fails for a key of another type, which MGET then gives as nil.
    if let Ok(Reply::Bytes(start)) = router.run(hash_slot, RequestKind::Data, &start).await
        && start.len() <= FIRST_PART
    {
        return Ok(Some(start).filter(|it| !it.is_empty()));
    }
    let whole = Request::LargeRead(Command::mget(vec![key]));
    match router.run(hash_slot, RequestKind::Data, &whole).await? {
        Reply::Array(mut values) => Ok(values.pop().and_then(Reply::into_bytes)),
        _ => Err(malformed()),
    }
}
