//! Gathers concurrent reads into one MGET.
//!
//! A read that is alone goes straight to the connection. The others pass through a task, which
//! sends whatever has come by the time it runs: it waits for no timer, and for no earlier reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use crate::connection::{Command, Reply};
use crate::error::{Result, closed, malformed};
use crate::topology::{Purpose, Request, Router};

/// Keeps one reply from holding up the connection for long.
const MAX_KEYS: usize = 128;

pub(super) struct Reader {
    router: Arc<Router>,
    /// Never holds more than there are callers waiting.
    queue: mpsc::UnboundedSender<Read>,
    under_way: AtomicUsize,
}

struct Read {
    slot: u16,
    key: Bytes,
    answer: oneshot::Sender<Result<Option<Bytes>>>,
}

struct UnderWay<'a>(&'a AtomicUsize);

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Reader {
    pub(super) fn start(router: Arc<Router>) -> Self {
        let (queue, reads) = mpsc::unbounded_channel();
        router.tasks.spawn(gather(router.clone(), reads));
        Self {
            router,
            queue,
            under_way: AtomicUsize::new(0),
        }
    }

    pub(super) async fn read(&self, key: Bytes) -> Result<Option<Bytes>> {
        let slot = self.router.slot(&key);
        let alone = self.under_way.fetch_add(1, Relaxed) == 0;
        let _under_way = UnderWay(&self.under_way);
        if alone {
            let mut values = fetch(&self.router, slot, vec![key]).await?;
            return Ok(values.pop().and_then(Reply::into_bytes));
        }
        let (answer, answered) = oneshot::channel();
        let read = Read { slot, key, answer };
        self.queue.send(read).map_err(|_| closed())?;
        answered.await.map_err(|_| closed())?
    }
}

async fn gather(router: Arc<Router>, mut queue: mpsc::UnboundedReceiver<Read>) {
    while let Some(first) = queue.recv().await {
        // The scheduler runs a woken task next. Let the other callers that are ready go first.
        tokio::task::yield_now().await;
        let rest = std::iter::from_fn(|| queue.try_recv().ok());
        let mut reads: Vec<Read> = std::iter::once(first).chain(rest).collect();
        reads.retain(|read| !read.answer.is_closed());
        reads.sort_by_key(|read| read.slot);

        let mut reads = reads.into_iter().peekable();
        while let Some(slot) = reads.peek().map(|read| read.slot) {
            let same_slot = std::iter::from_fn(|| reads.next_if(|read| read.slot == slot));
            let batch = same_slot.take(MAX_KEYS).collect();
            router.tasks.spawn(answer(router.clone(), slot, batch));
        }
    }
}

async fn answer(router: Arc<Router>, slot: u16, batch: Vec<Read>) {
    let keys = batch.iter().map(|read| read.key.clone()).collect();
    match fetch(&router, slot, keys).await {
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

/// MGET even for one key: unlike GET, it takes a key of another type for a missing one.
async fn fetch(router: &Router, slot: u16, keys: Vec<Bytes>) -> Result<Vec<Reply>> {
    let wanted = keys.len();
    let request = Request::Plain(Command::mget(keys));
    match router.run(slot, Purpose::Data, &request).await? {
        Reply::Array(values) if values.len() >= wanted => Ok(values),
        _ => Err(malformed()),
    }
}
