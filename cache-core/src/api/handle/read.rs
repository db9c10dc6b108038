//! The handle's reads.

use std::collections::HashMap;
use std::future::poll_fn;
use std::hash::Hash;
use std::sync::Arc;
use std::task::Poll;

use super::cache::Cache;
use super::errors::ErrorsOf;
use crate::api::call::{
    Batch, HANDLE, Hit, LazyNotFound, Miss, NotFound, PendingRead, Read, TypedKey,
};
use crate::api::loaded::Loaded;
use crate::api::naming::{KeyedBy, encode_for_entry, show_nothing};
use crate::entry::{AnyValue, Owner, Value, ValueType};
use crate::instance::CacheView;
use crate::read;
use crate::read::{Explanation, OnHit, OnMiss};

impl<T: Value, N, X> Cache<T, N, X> {
    /// The fresh value at `key`, if either level has one. It neither loads nor waits for a load.
    pub async fn get<K: ?Sized>(&self, key: &K) -> Option<T>
    where
        N: KeyedBy<K>,
    {
        let (mut value, rules) = (None, self.erased_rules());
        let mut take =
            |found: Option<&AnyValue>| value = found.and_then(|it| it.downcast().cloned());
        let miss = self.start(
            key,
            Read::new(
                ValueType::of::<T>(),
                &mut self.tags(),
                self.if_any(&rules),
                true,
                OnMiss::Return,
            ),
            &mut take,
        );
        if miss.0.is_some() {
            let mut read = PendingRead::new(miss);
            poll_fn(|task| read.poll(task, &rules, &mut |_| Poll::Pending)).await;
            take(read.reply?.ok()?.value.as_ref());
        }
        value
    }

    /// The value at `key`, from `load` if the cache has none, as `#[cacheable]` gives it.
    pub async fn get_or_load<K: ?Sized, R: Loaded<T>, F: Future<Output = R>>(
        &self,
        key: &K,
        load: impl FnOnce() -> F,
    ) -> R
    where
        N: KeyedBy<K>,
        X: ErrorsOf<R::Error>,
    {
        let (_, load) = match self.look_up::<K, R>(key) {
            Ok(output) => return output,
            Err(miss) => {
                let (not_found, rules) = (self.not_found(), self.erased_rules());
                let (read, body) = (PendingRead::new(miss), async { load().await });
                self.return_kind()
                    .load(read, not_found, rules, body, |result| self.describe(result))
            }
        };
        load.await
    }

    /// Like [`get_or_load`](Self::get_or_load) with `background`: `load` runs on a task that outlives
    /// this call, which does not wait for it if a stale value may be served.
    pub async fn get_or_spawn<K: ?Sized, R, F>(
        &self,
        key: &K,
        load: impl FnOnce() -> F + Send + 'static,
    ) -> R
    where
        N: KeyedBy<K> + 'static,
        X: ErrorsOf<R::Error> + Clone + Send + 'static,
        R: Loaded<T, Error: 'static> + Send + 'static,
        F: Future<Output = R> + Send + 'static,
    {
        let (_, load) = match self.look_up::<K, R>(key) {
            Ok(output) => return output,
            Err(miss) => self.return_kind().load_in_background(
                miss,
                self.not_found(),
                self.erased_rules(),
                |task| {
                    let this = self.clone();
                    task.run(async { load().await }, move |result| this.describe(result))
                },
            ),
        };
        load.await
    }

    /// The values at `keys`. `load` is called once, with the keys that the cache lacks, unless there
    /// are none. It gives a `HashMap` or a `Result` of one, and a key that it leaves out becomes a
    /// negative entry.
    pub async fn get_many<K: Clone + Eq + Hash, R: Loaded<HashMap<K, T>>, F: Future<Output = R>>(
        &self,
        keys: impl IntoIterator<Item = K>,
        load: impl FnOnce(Vec<K>) -> F,
    ) -> R
    where
        N: KeyedBy<K>,
        X: ErrorsOf<R::Error>,
    {
        let kind = self.return_kind::<R, HashMap<K, T>, _>();
        let mut batch = Batch::new(
            kind,
            Some((self.manager.clone(), Arc::clone(&self.binding))),
            (self.rules_id, HANDLE),
        );
        let rules = self.erased_rules();
        for key in keys {
            batch.add_key(
                &key,
                &TypedKey::<N, K>::new(&key, show_nothing),
                &mut self.tags(),
                self.if_any(&rules),
            );
        }
        let (_, load) = kind.load_batch(batch, rules, load, |result| self.describe(result));
        load.await
    }

    /// What each level holds at `key`, if that has this handle's type and `with_tag` tags.
    pub async fn explain<K: ?Sized>(&self, key: &K) -> Explanation
    where
        N: KeyedBy<K>,
    {
        let (mut tags, policy) = (self.tags(), self.binding.policy());
        N::tags(key, &mut tags);
        let Some((key, tags)) = encode_for_entry::<N, K>(&self.binding, key, show_nothing)
            .ok()
            .zip(tags.all().ok())
        else {
            return Explanation::default();
        };
        let view = CacheView {
            instance: self.manager.instance(),
            cache: &self.binding.cache,
            policy: &policy,
        };
        let owner = key.owner(Owner::ANY);
        read::explain(view, (&key.to_key(), owner), tags, ValueType::of::<T>()).await
    }

    #[inline]
    fn look_up<K: ?Sized, R: Loaded<T>>(&self, key: &K) -> Result<R, Miss>
    where
        N: KeyedBy<K>,
        X: ErrorsOf<R::Error>,
    {
        let (kind, mut tags, rules) = (
            self.return_kind::<R, T, _>(),
            self.tags(),
            self.erased_rules(),
        );
        let has_not_found = R::HAS_ERROR && self.errors.get().not_found.is_some();
        let mut hit = Hit {
            kind,
            not_found: LazyNotFound(|| self.not_found()),
            output: None,
        };
        let read = kind.read(&mut tags, self.if_any(&rules), has_not_found);
        let miss = self.start(key, read, &mut hit);
        hit.output.ok_or(miss)
    }

    #[inline]
    fn start<K: ?Sized>(&self, key: &K, mut read: Read<'_>, on_hit: OnHit<'_>) -> Miss
    where
        N: KeyedBy<K>,
    {
        Miss(read.start(
            &self.manager,
            &self.binding,
            &TypedKey::<N, K>::new(key, show_nothing),
            self.rules_id,
            on_hit,
        ))
    }

    /// It is `Errors::classify` that recognizes the error, so this compares nothing.
    fn not_found<R: Loaded<T>>(&self) -> Option<NotFound<R>>
    where
        X: ErrorsOf<R::Error>,
    {
        let (build, _) = self.errors.get().not_found?;
        Some(
            self.return_kind::<R, T, _>()
                .not_found(R::from_error(build())?, |_, _| None),
        )
    }
}
