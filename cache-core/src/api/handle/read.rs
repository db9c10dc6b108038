//! The handle's reads.

use std::collections::HashMap;
use std::future::poll_fn;
use std::hash::Hash;
use std::sync::Arc;
use std::task::Poll;

use super::cache::Cache;
use super::errors::ErrorsOf;
use crate::api::call::{Batch, Lookup, PendingRead, Query, TypedKey};
use crate::api::loaded::Loaded;
use crate::api::naming::{KeyedBy, encode_with_order};
use crate::entry::{AnyValue, Owner, Value, ValueType};
use crate::instance::CacheView;
use crate::read;
use crate::read::{Explanation, OnMiss};

impl<T: Value, N, X> Cache<T, N, X> {
    /// The fresh value at `key`, if either level has one. It neither loads nor waits for a load.
    pub async fn get<K: ?Sized>(&self, key: &K) -> Option<T>
    where
        N: KeyedBy<K>,
    {
        let mut value = None;
        let mut take =
            |found: Option<&AnyValue>| value = found.and_then(|it| it.downcast().cloned());
        let rules = self.erased_rules();
        let call = Query::new::<T>(
            &TypedKey::<N, K>::new(key),
            &mut self.tags(),
            self.if_any(&rules),
            true,
            OnMiss::Return,
        )
        .start(&self.manager, &self.binding, self.rules_id, &mut take);
        if call.is_some() {
            let mut read = PendingRead::new(call);
            let reply = poll_fn(|task| read.poll(task, &rules, &mut |_| Poll::Pending)).await;
            take(reply?.ok()?.value.as_ref());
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
            Lookup::Hit(output) => return output,
            Lookup::Miss(miss) => self.return_kind().load(
                miss,
                self.erased_rules(),
                async { load().await },
                |result| self.describe(result),
            ),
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
            Lookup::Hit(output) => return output,
            Lookup::Miss(miss) => {
                self.return_kind()
                    .load_in_background(miss, self.erased_rules(), |task| {
                        let this = self.clone();
                        task.run(async { load().await }, move |result| this.describe(result))
                    })
            }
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
            self.rules_id,
        );
        let rules = self.erased_rules();
        for key in keys {
            batch.add_key(
                &key,
                &TypedKey::<N, K>::new(&key),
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
        let (mut tags, policy) = (self.tags(), self.binding.policy.load_full());
        N::tags(key, &mut tags);
        let Some((key, tags)) = encode_with_order::<N, K>(&self.binding, key).zip(tags.all().ok())
        else {
            return Explanation::default();
        };
        let view = CacheView {
            instance: self.manager.instance(),
            cache: &self.binding.cache,
            policy: &policy,
        };
        let owner = Owner::ANY.with_order(key.order());
        read::explain(view, (&key.to_key(), owner), tags, ValueType::of::<T>()).await
    }

    fn look_up<K: ?Sized, R: Loaded<T>>(&self, key: &K) -> Lookup<R>
    where
        N: KeyedBy<K>,
        X: ErrorsOf<R::Error>,
    {
        let (kind, mut tags) = (self.return_kind::<R, T, _>(), self.tags());
        // It is `Errors::classify` that recognizes the error, so no comparison is needed here.
        let not_found = self.errors.get().not_found.zip(R::ERROR);
        let not_found =
            not_found.map(|((build, _), wrap)| move || kind.not_found(wrap(build()), |_, _| None));
        let rules = self.erased_rules();
        let read = kind.read(
            &mut tags,
            None,
            not_found.as_ref().map(|it| it as _),
            self.if_any(&rules),
        );
        read.look_up(&TypedKey::<N, K>::new(key), |query, on_hit| {
            query.start(&self.manager, &self.binding, self.rules_id, on_hit)
        })
    }
}
