//! The handle's reads.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use super::Cache;
use super::errors::ErrorsOf;
use crate::api::explain::Explanation;
use crate::api::kind::{Kind, Loaded};
use crate::api::lookup::{Begun, Lookup, Terms};
use crate::api::naming::KeyedBy;
use crate::api::{lookup, naming};
use crate::entry::{Owner, Value};
use crate::store::Key;

impl<T: Value, N, X> Cache<T, N, X> {
    /// The fresh value at `key`, if either level has one. It neither loads nor waits for a load.
    pub async fn get<K: ?Sized>(&self, key: &K) -> Option<T>
    where
        N: KeyedBy<K>,
    {
        let terms = Terms {
            takes_absent: true,
            can_fail: false,
            owner: Owner::ANY,
        };
        let begun =
            lookup::begin::<N, K, T>(&self.manager, &self.binding, key, &mut self.tags(), terms);
        match begun {
            Begun::Known(value) => value,
            Begun::Miss(call) => call.peek().await?.value().cloned(),
            Begun::Bypass => None,
        }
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
        let rest = match self.look_up::<K, R>(key) {
            Lookup::Hit(output) => return output,
            Lookup::Miss(miss) => self.kind().load(miss, load, |verdict| {
                self.errors.get().judge(verdict);
                self.judge(verdict);
            }),
        };
        rest.await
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
        let rest = match self.look_up::<K, R>(key) {
            Lookup::Hit(output) => return output,
            Lookup::Miss(miss) => self.kind().load_in_background(miss, |task| {
                let this = self.clone();
                task.run(load, move |verdict| {
                    this.errors.get().judge(verdict);
                    this.judge(verdict);
                })
            }),
        };
        rest.await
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
        let errors = self.errors.get();
        let kind = Kind {
            shed: errors.shed,
            ..R::KIND
        };
        let mut batch = kind.batch(Some((self.manager.clone(), Arc::clone(&self.binding))));
        for key in keys {
            batch.add_as::<N, K>(&key, &key, &mut self.tags());
        }
        let rest = kind.load_batch(batch, load, |verdict| {
            errors.judge(verdict);
            self.judge(verdict);
        });
        rest.await
    }

    /// What each level holds at `key`.
    pub async fn explain<K: ?Sized>(&self, key: &K) -> Explanation
    where
        N: KeyedBy<K>,
    {
        let Some(key) = naming::encode::<N, K>(&self.binding, key).map(|it| Key::new(it.as_str()))
        else {
            return Explanation::default();
        };
        let policy = self.binding.policy.load_full();
        Explanation::of(self.manager.instance(), &self.binding.cache, &policy, &key).await
    }

    fn kind<R: Loaded<T>>(&self) -> Kind<R, T, R::Error>
    where
        X: ErrorsOf<R::Error>,
    {
        Kind {
            shed: self.errors.get().shed,
            ..R::KIND
        }
    }

    fn look_up<K: ?Sized, R: Loaded<T>>(&self, key: &K) -> Lookup<R>
    where
        N: KeyedBy<K>,
        X: ErrorsOf<R::Error>,
    {
        let (kind, mut tags) = (self.kind::<R>(), self.tags());
        let not_found = self.errors.get().not_found.zip(kind.error);
        let build = not_found.map(|((build, _), wrap)| move || wrap(build()));
        let mut read = kind.read(&mut tags);
        if let Some(build) = &build {
            // It is `Errors::judge` that recognizes the error.
            read = read.not_found(kind.not_found(build, |_, _| false));
        }
        read.look_up::<N, K>(&self.manager, &self.binding, key, Owner::ANY)
    }
}
