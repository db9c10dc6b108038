//! Pending writes. They do not count towards the store's capacity, so they are never evicted.

use async_trait::async_trait;
use bytes::Bytes;

use super::pending_queue::PendingQueue;
use super::session::MemorySession;
use crate::runtime::MonoTime;
use crate::store::behind::{Appended, Backlog, Item, Outcome, Pending, PendingWrites, Take, Taken};
use crate::store::{Key, StoreError};

impl MemorySession {
    fn on_queue<R>(
        &self,
        cache: &str,
        operation: impl FnOnce(&mut PendingQueue, MonoTime) -> R,
    ) -> Result<R, StoreError> {
        self.run(|scope| {
            let queue = scope.fleet.pending.entry(cache.to_owned()).or_default();
            operation(queue, scope.now.mono)
        })
    }
}

#[async_trait]
impl PendingWrites for MemorySession {
    async fn append(
        &self,
        key: &Key,
        bytes: Bytes,
        amount: Option<i64>,
        limit: u64,
    ) -> Result<Appended, StoreError> {
        self.on_queue(key.cache(), |queue, now| {
            queue.append(key, bytes, amount, limit, now)
        })
    }

    async fn pending(&self, key: &Key) -> Result<Pending, StoreError> {
        self.on_queue(key.cache(), |queue, _| queue.pending(key))
    }

    async fn take(&self, cache: &str, take: Take) -> Result<Taken, StoreError> {
        self.on_queue(cache, |queue, now| queue.take(take, now))
    }

    async fn settle(
        &self,
        cache: &str,
        token: u64,
        keys: &[Key],
        outcome: &Outcome,
    ) -> Result<u64, StoreError> {
        self.on_queue(cache, |queue, now| {
            let settle = |key| u64::from(queue.settle(key, token, outcome, now));
            keys.iter().map(settle).sum()
        })
    }

    async fn measure(&self, cache: &str) -> Result<Backlog, StoreError> {
        self.on_queue(cache, |queue, now| queue.measure(now))
    }

    async fn dead_letters(&self, cache: &str, limit: u64) -> Result<Vec<Item>, StoreError> {
        self.on_queue(cache, |queue, _| queue.dead_letters(limit))
    }

    async fn replay(&self, cache: &str, limit: u64) -> Result<u64, StoreError> {
        self.on_queue(cache, |queue, now| {
            (0..limit).map_while(|_| queue.replay(now)).count() as u64
        })
    }

    async fn discard(&self, key: &Key, sequence: u64) -> Result<bool, StoreError> {
        self.on_queue(key.cache(), |queue, _| queue.discard(key, sequence))
    }

    async fn risks(&self, _cache: &str) -> Result<Vec<String>, StoreError> {
        Ok(vec!["`MemoryStore` ends with the process".to_owned()])
    }
}
