//! One attribute on one function.

#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "only generated code uses these"
)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::batch::Batch;
use super::kind::Kind;
use super::lookup::{Lookup, Read};
use super::naming::{CacheName, KeyedBy};
use super::writes::{Effect, Writes};
use crate::config::Settings;
use crate::entry::{Owner, Value};
use crate::instance::Binding;
use crate::manager::{CacheManager, SiteId};
use crate::write::Transaction;

pub struct Site {
    id: SiteId,
    function: &'static str,
    owner: Owner,
    /// `None` for an evict of tags alone.
    target: Option<fn() -> Target>,
    warned_of_manager: AtomicBool,
    warned_of_transaction: AtomicBool,
}

/// A site's cache, and the settings that its code asks for.
pub struct Target(String, Settings);

impl Target {
    pub fn new(cache: &impl CacheName, settings: Settings) -> Self {
        Self(cache.name().to_owned(), settings.or(cache.settings()))
    }
}

impl Site {
    pub const fn new(function: &'static str, target: fn() -> Target) -> Self {
        let mut site = Self::without_cache(function);
        site.target = Some(target);
        site
    }

    #[must_use]
    pub const fn without_cache(function: &'static str) -> Self {
        Self {
            id: SiteId::new(),
            function,
            owner: Owner::function(function),
            target: None,
            warned_of_manager: AtomicBool::new(false),
            warned_of_transaction: AtomicBool::new(false),
        }
    }

    #[inline]
    pub fn read<N: KeyedBy<K>, K: ?Sized, R, T: Value, E>(
        &self,
        manager: Option<&CacheManager>,
        _cache: N,
        key: &K,
        read: Read<'_, R, T, E>,
    ) -> Lookup<R> {
        let look_up = |manager: &CacheManager| {
            let binding = self.binding(manager)?;
            let owner = match read.implicit {
                Some(function) => binding.admits_implicit(function).then_some(self.owner)?,
                None => Owner::ANY,
            };
            Some(read.look_up::<N, K>(manager, binding, key, owner))
        };
        self.on(manager, look_up).unwrap_or_else(Lookup::bypass)
    }

    pub fn batch<R, M, E, I, T>(
        &self,
        manager: Option<&CacheManager>,
        kind: Kind<R, M, E>,
        cached: bool,
    ) -> Batch<I, T> {
        let bind =
            |manager: &CacheManager| Some((manager.clone(), Arc::clone(self.binding(manager)?)));
        kind.batch(cached.then(|| self.on(manager, bind)).flatten())
    }

    pub fn effect(&self, manager: Option<&CacheManager>, writes: &mut Writes) -> Option<Effect> {
        self.on(manager, |manager| {
            Some(writes.effect(manager, self.binding(manager).cloned()))
        })
    }

    /// For a function that takes a database transaction.
    pub fn expect_transaction(&self) {
        if Transaction::current().is_none()
            && !self.warned_of_transaction.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                function = self.function,
                "a cached function takes a transaction but runs outside `cache_core::transaction`, \
                 so it acts on the cache before the commit",
            );
        }
    }

    #[inline]
    fn on<R>(
        &self,
        stated: Option<&CacheManager>,
        act: impl FnOnce(&CacheManager) -> Option<R>,
    ) -> Option<R> {
        match stated {
            Some(manager) => act(manager),
            None => {
                CacheManager::with_current(|manager| act(manager.or_else(|| self.no_manager())?))
            }
        }
    }

    #[inline]
    fn binding<'a>(&self, manager: &'a CacheManager) -> Option<&'a Arc<Binding>> {
        let target = self.target?;
        Some(manager.bind_site(&self.id, || {
            let Target(name, settings) = target();
            manager.bind(&name, &settings)
        }))
    }

    /// A private fallback cache would swallow evictions that are meant for the fleet.
    #[cold]
    fn no_manager(&self) -> Option<&'static CacheManager> {
        if !self.warned_of_manager.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                function = self.function,
                "no cache manager is installed, so this function runs uncached; call `install()` \
                 on one, or name one with `manager =`",
            );
        }
        None
    }
}

#[diagnostic::on_unimplemented(
    message = "`manager` takes a `CacheManager` or a reference to one, not `{Self}`"
)]
pub trait Manager {
    fn get(&self) -> &CacheManager;
}

impl Manager for CacheManager {
    #[inline]
    fn get(&self) -> &CacheManager {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<P: std::ops::Deref<Target: Manager>> Manager for P {
    #[inline]
    fn get(&self) -> &CacheManager {
        (**self).get()
    }
}

#[inline]
pub fn stated(manager: &impl Manager) -> Option<&CacheManager> {
    Some(manager.get())
}
