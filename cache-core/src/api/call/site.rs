//! One attribute on one function.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::batch::Batch;
use super::lookup::{AnyKey, Miss, Read, TypedKey};
use super::return_kind::ReturnKind;
use super::transaction::{Argument, Likelihood, TransactionCheck};
use super::writes::{Mutation, Writes};
use crate::api::loaded::Loaded;
use crate::api::naming::{CacheName, KeyedBy};
use crate::config::Settings;
use crate::context::Context;
use crate::entry::RulesId;
use crate::entry::key::ShowParts;
use crate::instance::{Binding, CacheSpec, Function, SiteCache};
use crate::manager::{CacheManager, SiteId};
use crate::read::{Call, OnHit};
use crate::telemetry::Count;

pub struct Site {
    id: SiteId,
    function: &'static str,
    /// `None` for an evict of tags alone.
    cache: Option<SiteCache>,
    /// Its closures over the result name an argument that is not part of the key.
    has_rules_per_call: bool,
    /// The names of the arguments, if they are the key and could change places without a trace in it.
    key_names: &'static str,
    transaction_check: TransactionCheck,
    warned_of_manager: AtomicBool,
    warned_of_transaction: AtomicBool,
}

impl CacheSpec {
    #[inline(never)]
    pub fn new(cache: &impl CacheName, settings: Settings) -> Self {
        Self(cache.name().to_owned(), settings.or(cache.settings()))
    }
}

#[derive(Clone, Copy)]
enum SiteKind {
    Read,
    Write,
}

impl Site {
    #[must_use]
    pub const fn new(
        function: &'static str,
        cache: Option<SiteCache>,
        has_rules_per_call: bool,
        key_names: &'static str,
    ) -> Self {
        Self {
            id: SiteId::new(),
            function,
            cache,
            has_rules_per_call,
            key_names,
            transaction_check: TransactionCheck::new(),
            warned_of_manager: AtomicBool::new(false),
            warned_of_transaction: AtomicBool::new(false),
        }
    }

    /// Calls `on_hit` if L1 has the answer. If the key is `implicit`, that is the type name of a
    /// closure in the function.
    #[inline]
    #[expect(clippy::too_many_arguments, reason = "only generated code calls it")]
    pub fn read<N: KeyedBy<K>, K: ?Sized>(
        &self,
        manager: Option<&CacheManager>,
        _cache: N,
        key: &K,
        show: ShowParts<K>,
        implicit: Option<&'static str>,
        read: &mut Read<'_>,
        on_hit: OnHit<'_>,
    ) -> Miss {
        Miss(self.start(
            manager,
            &TypedKey::<N, K>::new(key, show),
            implicit,
            read,
            on_hit,
        ))
    }

    pub fn batch<R: Loaded<M, Error = E>, M, E, I, T>(
        &self,
        manager: Option<&CacheManager>,
        kind: ReturnKind<R, M, E>,
        cached: bool,
    ) -> Batch<I, T> {
        let bind =
            |manager: &CacheManager| Some((manager.clone(), Arc::clone(self.binding(manager)?)));
        Batch::new(
            kind,
            cached
                .then(|| self.with_manager(manager, SiteKind::Read, bind))
                .flatten(),
            (self.rules_id(), self.function),
        )
    }

    pub fn mutation(
        &self,
        manager: Option<&CacheManager>,
        writes: &mut Writes,
    ) -> Option<Mutation> {
        self.with_manager(manager, SiteKind::Write, |manager| {
            let mut mutation = writes.add(manager, self.binding(manager).cloned());
            mutation.key_names = self.key_names;
            Some(mutation)
        })
    }

    /// Whether a write is given a database transaction. One that may be a payment does not count, since
    /// writes take those all the time.
    #[inline]
    pub fn writes_in_transaction(&self, arguments: &[Argument]) -> bool {
        self.transaction_check.of(arguments) == Likelihood::Likely
    }

    /// For a write that takes a database transaction, or a connection that may be in one.
    pub fn note_connection(&self, writes: &mut Writes, mutation: &Mutation) {
        writes.note_connection(mutation);
        if Context::current().open_transaction().is_none()
            && !self.warned_of_transaction.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                function = self.function,
                "a put or an evict takes a connection or a transaction but runs outside \
                 `cache_core::transaction`, so its evicts may all come before \
                 the commit; wrap the transaction in that, or add `autocommit` if there is none",
            );
        }
    }

    /// Whether a read is given a database transaction of whose writes the cache does not hear. It must
    /// then take no entry, which would hide those writes, and store none, which would publish them.
    #[inline]
    pub fn is_in_unknown_transaction(&self, arguments: &[Argument]) -> bool {
        self.transaction_check.of(arguments) != Likelihood::No
            && Context::current().open_transaction().is_none()
    }

    /// Counts and reports such a read.
    #[cold]
    pub fn bypass_for_transaction(&self, manager: Option<&CacheManager>) {
        self.with_manager(manager, SiteKind::Read, |manager| {
            self.binding(manager)?.cache.counters.add(Count::Bypassed);
            Some(())
        });
        if !self.warned_of_transaction.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                function = self.function,
                "a cached function takes a transaction but runs outside `cache_core::transaction`, \
                 so it is not cached; wrap the transaction in that",
            );
        }
    }

    fn start(
        &self,
        manager: Option<&CacheManager>,
        key: &dyn AnyKey,
        implicit: Option<&'static str>,
        read: &mut Read<'_>,
        on_hit: OnHit<'_>,
    ) -> Option<Box<Call>> {
        self.with_manager(manager, SiteKind::Read, |manager| {
            let binding = self.binding(manager)?;
            if let Some(closure) = implicit {
                let function = Function {
                    site: self.address(),
                    closure,
                    key_names: self.key_names,
                };
                read.reader.owner = binding.cache.mistakes.owner_of_implicit_key(function)?;
            }
            read.function = self.function;
            read.start_inline(manager, binding, key, self.rules_id(), on_hit)
        })
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn rules_id(&self) -> RulesId {
        if self.has_rules_per_call {
            RulesId::PER_CALL
        } else {
            RulesId(self.address() as u64)
        }
    }

    /// Calls `act` with the manager that the attribute states, or else with the current one.
    #[inline]
    fn with_manager<R>(
        &self,
        stated: Option<&CacheManager>,
        access: SiteKind,
        act: impl FnOnce(&CacheManager) -> Option<R>,
    ) -> Option<R> {
        match stated {
            Some(manager) => act(manager),
            None => CacheManager::with_current(|manager| {
                act(manager.or_else(|| self.no_manager(access))?)
            }),
        }
    }

    #[inline]
    fn binding<'a>(&self, manager: &'a CacheManager) -> Option<&'a Arc<Binding>> {
        let cache = self.cache?;
        Some(manager.bind_site(&self.id, || {
            let CacheSpec(name, settings) = cache.spec();
            manager.bind(&name, &settings)
        }))
    }

    /// A private fallback cache would swallow evictions that are meant for the fleet.
    #[cold]
    fn no_manager(&self, access: SiteKind) -> Option<&'static CacheManager> {
        const FIX: &str = "call `install()` on one, or name one with `manager =`";
        let function = self.function;
        match access {
            _ if self.warned_of_manager.swap(true, Ordering::Relaxed) => {}
            SiteKind::Read => tracing::warn!(
                function,
                "no cache manager is installed, so this function runs uncached; {FIX}"
            ),
            SiteKind::Write => tracing::error!(
                function,
                "no cache manager is installed, so this function's put or evict is lost, and other \
                 instances keep the old value; {FIX}",
            ),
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
