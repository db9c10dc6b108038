//! The handle's puts and evicts.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Cache;
use super::errors::ErrorsOf;
use crate::api::kind::Loaded;
use crate::api::naming;
use crate::api::naming::KeyedBy;
use crate::api::tags::Tags;
use crate::api::verdict::Verdict;
use crate::api::writes::{Effect, Writes};
use crate::entry::Value;
use crate::instance::publish::Delivery;
use crate::write::Write;

/// How many entries go into one message, so that each is answered within the store timeout.
const CHUNK: usize = 1000;

impl<T: Value, N, X> Cache<T, N, X> {
    /// Stores `value` for the whole fleet. Of two puts that cross, the last to arrive wins; where the
    /// value comes from a write to the origin, use [`put_with`](Self::put_with).
    pub async fn put<K: ?Sized>(&self, key: &K, value: T) -> Delivery
    where
        N: KeyedBy<K>,
    {
        let put = self.put_chunk([(key, &value)]);
        put.await
    }

    /// [`put`](Self::put) for each key and value, a thousand to a message.
    pub async fn put_many<K>(&self, entries: impl IntoIterator<Item = (K, T)>) -> Delivery
    where
        N: KeyedBy<K>,
    {
        let entries: Vec<_> = entries.into_iter().collect();
        let chunks = entries.chunks(CHUNK);
        let puts: Vec<_> = chunks
            .map(|it| self.put_chunk(it.iter().map(|(key, value)| (key, value))))
            .collect();
        in_turn(puts).await
    }

    /// Runs `body` and stores what it gives, as `#[cache_put]` does: two that cross never leave the
    /// older value, and one that fails or is cancelled evicts.
    pub async fn put_with<K: ?Sized, R: Loaded<T>>(
        &self,
        key: &K,
        body: impl Future<Output = R>,
    ) -> R
    where
        N: KeyedBy<K>,
        X: ErrorsOf<R::Error>,
    {
        let (mut writes, mut effect) = self.writes();
        writes.put_as::<N, K>(&mut effect, key, &mut self.tags());
        self.around(writes, effect, body, |_, _, _| {}).await
    }

    /// Like [`put_with`](Self::put_with), at the key that `key` finds in the value.
    pub async fn put_keyed_by<K, R: Loaded<T>>(
        &self,
        key: impl FnOnce(&T) -> K,
        body: impl Future<Output = R>,
    ) -> R
    where
        N: KeyedBy<K>,
        X: ErrorsOf<R::Error>,
    {
        let (mut writes, mut effect) = self.writes();
        writes.put_unkeyed(&mut effect, &self.tags);
        let aim = |effect: &mut Effect, value: &T, tags: &mut Tags| {
            effect.put_at_as::<N, K>(&key(value), tags);
        };
        self.around(writes, effect, body, aim).await
    }

    /// Evicts `key` for the whole fleet. [`invalidate`](crate::CacheManager::invalidate) has the
    /// other ways to evict.
    pub async fn evict<K: ?Sized>(&self, key: &K) -> Delivery
    where
        N: KeyedBy<K>,
    {
        let target = naming::encode::<N, K>(&self.binding, key).map(|key| key.target());
        self.manager.invalidate().with(target).await
    }

    /// [`evict`](Self::evict) for each key, a thousand to a message.
    pub async fn evict_many<K>(&self, keys: impl IntoIterator<Item = K>) -> Delivery
    where
        N: KeyedBy<K>,
    {
        let target = |key| Some(naming::encode::<N, K>(&self.binding, &key)?.target());
        let targets: Vec<_> = keys.into_iter().filter_map(target).collect();
        let evict = |chunk: &[_]| self.manager.invalidate().with(chunk.to_vec()).into_future();
        let evicts: Vec<_> = targets.chunks(CHUNK).map(evict).collect();
        in_turn(evicts).await
    }

    /// Evicts every entry of the cache, at a cost that does not grow with them.
    pub async fn clear(&self) -> Delivery {
        self.manager
            .invalidate()
            .with([self.binding.cache_target()])
            .await
    }

    fn put_chunk<'a, K: ?Sized + 'a>(
        &self,
        entries: impl IntoIterator<Item = (&'a K, &'a T)>,
    ) -> BoxFuture<'static, Delivery>
    where
        N: KeyedBy<K>,
    {
        let mut write = Write::new(&self.manager);
        let mut answers = Vec::new();
        for (key, value) in entries {
            let (mut tags, mut verdict) = (self.tags(), Verdict::<T, ()>::new(Ok(Some(value))));
            N::tags(key, &mut tags);
            self.judge(&mut verdict);
            if let Some(key) = naming::encode::<N, K>(&self.binding, key) {
                // A put that gets no answer evicts.
                let put = write.put(&self.binding, Some(&key), tags.all().unwrap_or_default());
                let answer = verdict
                    .into_answer(&self.binding)
                    .ok()
                    .filter(|_| tags.all().is_ok());
                answers.extend(answer.map(|answer| (put, answer)));
            }
        }
        write.apply(answers)
    }

    fn writes(&self) -> (Writes, Effect) {
        let mut writes = Writes::new();
        let effect = writes.effect(&self.manager, Some(Arc::clone(&self.binding)));
        (writes, effect)
    }

    async fn around<R: Loaded<T>>(
        &self,
        writes: Writes,
        mut effect: Effect,
        body: impl Future<Output = R>,
        aim: impl FnOnce(&mut Effect, &T, &mut Tags),
    ) -> R
    where
        X: ErrorsOf<R::Error>,
    {
        let write = writes.around(
            || body,
            |output, ending| {
                let mut verdict = R::KIND.verdict(output, None);
                self.errors.get().judge(&mut verdict);
                self.judge(&mut verdict);
                verdict.learn(|value, tags| aim(&mut effect, value, tags));
                ending.put(effect, verdict);
            },
        );
        write.await.0
    }
}

/// After one that the store did not take, the rest are dropped, which queues their evicts.
async fn in_turn(writes: Vec<BoxFuture<'static, Delivery>>) -> Delivery {
    let mut worst = Delivery::Applied;
    for write in writes {
        worst = worst.or_worse(write.await);
        if matches!(worst, Delivery::Queued | Delivery::Dropped) {
            break;
        }
    }
    worst
}
