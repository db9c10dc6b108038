//! A cache as one piece of code sees it: the cache, under that code's own settings.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use arc_swap::ArcSwap;

use super::cache::CacheState;
use crate::config::{Policy, Settings};
use crate::entry::key::KeyError;
use crate::store::Target;
use crate::telemetry::Count;

pub(crate) struct Binding {
    /// Tells its memos from those of other bindings.
    pub(crate) id: u32,
    pub(crate) cache: Arc<CacheState>,
    /// What the code asked for.
    pub(crate) code: Settings,
    /// That, merged with the config. A reload swaps it.
    pub(crate) policy: ArcSwap<Policy>,
}

impl Binding {
    pub(crate) fn new(cache: Arc<CacheState>, code: &Settings, policy: Policy) -> Arc<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Arc::new(Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            cache,
            code: *code,
            policy: ArcSwap::from_pointee(policy),
        })
    }

    pub(crate) fn cache_target(&self) -> Target {
        Target::Group(self.cache.group.clone())
    }

    /// Whether `function` may use its arguments as its key here. Only the first to ask may.
    #[inline]
    pub(crate) fn admits_implicit(&self, function: &'static str) -> bool {
        let first = *self.cache.implicit.get_or_init(|| function);
        let admitted = std::ptr::eq(first, function) || first == function;
        if !admitted {
            self.report_conflict(first, function);
        }
        admitted
    }

    #[cold]
    pub(crate) fn report_key(&self, error: KeyError) {
        self.cache.counters.add(Count::Bypassed);
        if !self.cache.unencodable_key.swap(true, Ordering::Relaxed) {
            let cache = &*self.cache.name;
            tracing::error!(cache, %error, "a key or tag will not encode, so its call is not cached");
        }
    }

    /// The caller's error type cannot hold a `LoadError`, so a limit can only make it wait.
    pub(crate) fn report_unsheddable(&self) {
        let policy = self.policy.load();
        if (policy.load_timeout.is_some() || policy.max_load_failures.is_some())
            && !self.cache.unsheddable.swap(true, Ordering::Relaxed)
        {
            tracing::warn!(
                cache = &*self.cache.name,
                "`load_timeout` and `max_load_failures` cannot fail a call whose error type lacks \
                 `From<LoadError>`, or whose handle lacks `Errors::shed`; it waits for its load",
            );
        }
    }

    #[cold]
    fn report_conflict(&self, first: &str, second: &str) {
        self.cache.counters.add(Count::Bypassed);
        if !self.cache.key_conflict.swap(true, Ordering::Relaxed) {
            let [first, second] = [first, second].map(|it| it.trim_end_matches("::{{closure}}"));
            tracing::error!(
                cache = &*self.cache.name,
                first,
                second,
                "two functions share a cache and both leave `key` implicit, so the second is not \
                 cached: give it a cache of its own, or state `key` on both",
            );
        }
    }
}
