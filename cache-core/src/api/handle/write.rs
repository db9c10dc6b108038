//! The handle's puts and evicts.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::cache::Cache;
use super::errors::ErrorsOf;
use crate::api::call::{BodyResult, Mutation, Writes};
use crate::api::evict_mode::EvictMode;
use crate::api::loaded::Loaded;
use crate::api::naming::{KeyedBy, encode_for_entry, encode_targets, show_nothing};
use crate::api::tags::Tags;
use crate::entry::{Owner, Value};
use crate::instance::Delivery;
use crate::write;
use crate::write::{When, WritePlan};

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
        let (mut writes, mut put) = self.writes();
        writes.put_as::<N, K>(&mut put, key, show_nothing, &mut self.tags());
        self.around(writes, put, body, |_, _, _| {}).await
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
        let (mut writes, mut put) = self.writes();
        writes.put_unkeyed(&mut put, &self.tags);
        let find_key = |put: &mut Mutation, value: &T, tags: &mut Tags| {
            put.put_at_as::<N, K>(&key(value), show_nothing, tags);
        };
        self.around(writes, put, body, find_key).await
    }

    /// Evicts `key` for the whole fleet. [`invalidate`](crate::CacheManager::invalidate) has the
    /// other ways to evict.
    pub async fn evict<K: ?Sized>(&self, key: &K) -> Delivery
    where
        N: KeyedBy<K>,
    {
        let target = encode_targets::<N, K>(&self.binding, key);
        self.manager.invalidate().with(target).await
    }

    /// [`evict`](Self::evict) for each key, a thousand to a message.
    pub async fn evict_many<K>(&self, keys: impl IntoIterator<Item = K>) -> Delivery
    where
        N: KeyedBy<K>,
    {
        let target = |key| encode_targets::<N, K>(&self.binding, &key);
        let targets: Vec<_> = keys.into_iter().flat_map(target).collect();
        let evict = |chunk: &[_]| self.manager.invalidate().with(chunk.to_vec()).into_future();
        let evicts: Vec<_> = targets.chunks(CHUNK).map(evict).collect();
        in_turn(evicts).await
    }

    /// Evicts every entry of the cache, at a cost that does not grow with them.
    pub async fn clear(&self) -> Delivery {
        self.manager
            .invalidate()
            .with([self.binding.cache.target()])
            .await
    }

    fn put_chunk<'a, K: ?Sized + 'a>(
        &self,
        entries: impl IntoIterator<Item = (&'a K, &'a T)>,
    ) -> BoxFuture<'static, Delivery>
    where
        N: KeyedBy<K>,
    {
        let mut plan = WritePlan::new(self.manager.instance());
        for (key, value) in entries {
            let (mut tags, mut result) = (self.tags(), BodyResult::<T, ()>::new(Ok(Some(value))));
            N::tags(key, &mut tags);
            self.apply_rules(&mut result);
            let declared = N::rules(key);
            let key = match encode_for_entry::<N, K>(&self.binding, key, show_nothing) {
                Ok(key) => key,
                Err(targets) => {
                    for target in targets {
                        plan.invalidate(EvictMode::Evict.at(target), When::After);
                    }
                    continue;
                }
            };
            // A put that gets no answer evicts.
            let put = plan.put(
                &self.binding,
                Some(&key),
                tags.all().unwrap_or_default(),
                Owner::ANY,
            );
            if let (Ok(mut answer), Ok(_)) = (result.answer(), tags.all()) {
                if let Some(declared) = &declared {
                    declared.apply_to(&mut answer);
                }
                plan.answer(put, None, answer);
            }
        }
        write::apply(plan)
    }

    fn writes(&self) -> (Writes, Mutation) {
        let mut writes = Writes::new();
        let put = writes.add(&self.manager, Some(Arc::clone(&self.binding)));
        (writes, put)
    }

    async fn around<R: Loaded<T>>(
        &self,
        writes: Writes,
        mut put: Mutation,
        body: impl Future<Output = R>,
        find_key: impl FnOnce(&mut Mutation, &T, &mut Tags),
    ) -> R
    where
        X: ErrorsOf<R::Error>,
    {
        let (_, write) = writes.around(body, |output, after| {
            let kind = self.return_kind::<R, T, _>();
            let mut result = kind.body_result(output, &());
            self.describe(&mut result);
            result.inspect(|value, tags| find_key(&mut put, value, tags));
            kind.put(after, put, &result);
        });
        write.await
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
