//! What the handles for values and for counters do, with their types erased.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::encrypted::{decrypt_cause, decrypt_write, encrypt_write};
use super::error::{Error, ErrorKind};
use super::flush_worker::{FlushWorker, FlushWorkers, Inherit};
use super::flusher::Flusher;
use super::format::PendingWrite;
use super::queue::PendingQueue;
use super::sink::Sink;
use crate::entry::codec::Payload;
use crate::entry::key::KeyError;
use crate::entry::{Value, codec};
use crate::instance::{Binding, Instance};
use crate::l1::Author;
use crate::store::behind::{Appended, Item, Pending};
use crate::store::{Invalidation, Key};

/// How many dead letters go back in one step, so that the store is not held up.
const REPLAY_STEP: u64 = 1000;

#[derive(Clone)]
pub(crate) struct Writer {
    pub(crate) binding: Arc<Binding>,
    worker: Arc<FlushWorker>,
}

impl Writer {
    pub(crate) fn open(
        instance: &Arc<Instance>,
        workers: &FlushWorkers,
        binding: &Arc<Binding>,
    ) -> Result<Self, Error> {
        let queue = PendingQueue::new(instance, &binding.cache.name);
        if !binding.policy().write_behind {
            return Err(queue.error(
                ErrorKind::Misconfigured,
                "it needs the setting `write_behind = true`",
            ));
        }
        queue.store()?;
        binding
            .cache
            .has_write_behind_handle
            .store(true, Ordering::SeqCst);
        Ok(Self {
            binding: Arc::clone(binding),
            worker: workers.get_or_insert(queue),
        })
    }

    /// The cache's `version` setting.
    pub(crate) fn version(&self) -> u32 {
        self.binding.policy().version
    }

    pub(crate) fn require_key(&self, encoded: Result<Key, KeyError>) -> Result<Key, Error> {
        encoded.map_err(|error| self.queue().error(ErrorKind::Unstorable, error))
    }

    pub(crate) fn encode<T: Value>(&self, value: &T) -> Result<Payload, Error> {
        let policy = self.binding.policy();
        codec::encode(value, policy.codec, policy.max_value_bytes)
            .map_err(|error| self.queue().error(ErrorKind::Unstorable, error))
    }

    /// `key_for_sink` is the key as the sink is to get it.
    pub(crate) async fn set(
        &self,
        key: &Key,
        key_for_sink: Payload,
        value: Payload,
    ) -> Result<(), Error> {
        self.evicting(key, self.append(key, key_for_sink, Some(value), None))
            .await
    }

    pub(crate) async fn add(
        &self,
        key: &Key,
        key_for_sink: Payload,
        amount: i64,
    ) -> Result<(), Error> {
        self.append(key, key_for_sink, None, Some(amount)).await
    }

    pub(crate) async fn pending(&self, key: &Key) -> Option<Pending> {
        let queue = self.queue();
        queue.call(queue.store().ok()?.pending(key)).await.ok()
    }

    /// Whether this instance has applied the evicts that came before so many `confirmations`.
    ///
    /// A worker evicts the cached total and then confirms the increments that it lacks. Whoever finds them
    /// gone must not take that total from L1 because the evict is still on its way.
    pub(crate) async fn has_applied_evicts(&self, confirmations: u64) -> bool {
        let PendingQueue {
            instance, heard, ..
        } = self.queue();
        if *heard.lock() == Some(confirmations) {
            return true;
        }
        let confirmed = instance.hear_all_writes().await;
        if confirmed {
            *heard.lock() = Some(confirmations);
        }
        confirmed
    }

    pub(crate) fn flush_to(&self, sink: Sink) -> Result<(), Error> {
        self.worker
            .set_flusher(Flusher::new(Arc::clone(&self.binding), sink))
    }

    pub(crate) async fn flush(&self, inherit: Inherit) -> Result<(), Error> {
        let limit = self.binding.policy().drain_timeout;
        self.worker.drain(limit, inherit).await
    }

    pub(crate) async fn dead_letters(&self, limit: usize) -> Result<Vec<Item>, Error> {
        let queue = self.queue();
        let letters = queue.store()?.dead_letters(&queue.escaped, limit as u64);
        let (mut letters, l2) = (queue.batch_call(letters).await?, queue.l2()?);
        for Item {
            key, part, cause, ..
        } in &mut letters
        {
            match decrypt_write(l2, key, part) {
                Ok(()) => *cause = decrypt_cause(l2, key, cause).unwrap_or_else(|| take(cause)),
                Err(why) => *cause = why.to_string(),
            }
        }
        Ok(letters)
    }

    pub(crate) async fn replay(&self) -> Result<u64, Error> {
        let queue = self.queue();
        // Counted first, or writes that fail again meanwhile could keep this going.
        let (dead, mut replayed) = (queue.measure().await?.dead, 0);
        while replayed < dead {
            let step = REPLAY_STEP.min(dead - replayed);
            match queue
                .batch_call(queue.store()?.replay(&queue.escaped, step))
                .await?
            {
                0 => break,
                count => replayed += count,
            }
        }
        Ok(replayed)
    }

    pub(crate) async fn discard(&self, dead: &Item) -> Result<bool, Error> {
        let discard = self.queue().store()?.discard(&dead.key, dead.part.sequence);
        self.evicting(&dead.key, self.queue().call(discard)).await
    }

    fn queue(&self) -> &PendingQueue {
        &self.worker.queue
    }

    async fn append(
        &self,
        key: &Key,
        key_for_sink: Payload,
        value: Option<Payload>,
        amount: Option<i64>,
    ) -> Result<(), Error> {
        let (queue, policy) = (self.queue(), self.binding.policy());
        let write = PendingWrite {
            version: policy.version,
            key: key_for_sink,
            value,
        };
        let no_nonce = || queue.error(ErrorKind::Unavailable, "the system gave no random bytes");
        let bytes = encrypt_write(queue.l2()?, key, write.encode()).ok_or_else(no_nonce)?;
        let append = queue
            .store()?
            .append(key, bytes, amount, policy.max_backlog);
        let (kind, cause) = match queue.call(append).await? {
            Appended::Stored => return Ok(()),
            Appended::Full => (ErrorKind::Full, "the backlog has reached `max_backlog`"),
            Appended::Overflow => (ErrorKind::Unstorable, "the pending sum would overflow"),
            Appended::OtherKind => (
                ErrorKind::Misconfigured,
                "it is used for both values and counters",
            ),
            Appended::MayEvict => (
                ErrorKind::Misconfigured,
                "the store may evict pending writes; set Redis's `maxmemory-policy` to \
                 `volatile-lru` or `noeviction`",
            ),
        };
        Err(queue.error(kind, cause))
    }

    /// Changes what is pending for `key`, and evicts it unless nothing can have changed. No
    /// transaction holds the evict back, since none can undo the change.
    async fn evicting<T>(
        &self,
        key: &Key,
        change: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let instance = &*self.queue().instance;
        let mut guard = EvictOnDrop(instance, Some(Invalidation::evict_key(key)));
        let result = change.await;
        match result.as_ref().map_err(Error::kind) {
            Ok(_) => {
                let evict = Vec::from_iter(guard.1.take());
                instance.caches.count_made(&evict);
                instance
                    .publish(&evict, Vec::new(), Author::Other, &instance.budget())
                    .await;
            }
            Err(ErrorKind::Uncertain) => {}
            Err(_) => guard.1 = None,
        }
        result
    }
}

/// Evicts now and again later, for a change that may still be on its way to the store.
struct EvictOnDrop<'a>(&'a Instance, Option<Invalidation>);

impl Drop for EvictOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(evict) = self.1.take() {
            self.0.repeats.push([&evict]);
            self.0.publish_later(&[evict]);
        }
    }
}
