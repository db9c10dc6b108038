//! A cache as one piece of code sees it: the cache, under that code's own settings.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use arc_swap::ArcSwap;

use super::cache::CacheState;
use super::view::BoundCache;
use crate::config::{Policy, Settings};

const MISSES_ALL_CHECKED: u32 = 1024;

pub(crate) struct Binding {
    /// Tells its hits in a thread's cache from those of other bindings.
    pub(crate) id: u32,
    pub(crate) cache: Arc<CacheState>,
    /// What the code asked for.
    pub(crate) code: Settings,
    /// The cache under those settings, merged with the config. A reload swaps it.
    pub(crate) bound: ArcSwap<BoundCache>,
    /// Whether a body that follows its nested reads has read through it.
    pub(crate) is_nested: AtomicBool,
    /// How many of its reads have missed in L1, up to [`MISSES_ALL_CHECKED`].
    misses: AtomicU32,
}

impl Binding {
    pub(crate) fn new(bound: BoundCache, code: &Settings) -> Arc<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Arc::new(Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            cache: Arc::clone(&bound.cache),
            code: *code,
            bound: ArcSwap::from_pointee(bound),
            is_nested: AtomicBool::new(false),
            misses: AtomicU32::new(0),
        })
    }

    pub(crate) fn policy(&self) -> Policy {
        self.bound.load().policy.clone()
    }

    pub(crate) fn set_policy(&self, policy: Policy) {
        let (instance, cache) = (
            Arc::clone(&self.bound.load().instance),
            Arc::clone(&self.cache),
        );
        self.bound.store(Arc::new(BoundCache {
            instance,
            cache,
            policy,
        }));
    }

    /// Whether a read that has missed in L1 is to be checked for mistakes. Its first reads all are, and
    /// then one in 32.
    pub(crate) fn is_check_due(&self) -> bool {
        if self.misses.load(Ordering::Relaxed) < MISSES_ALL_CHECKED {
            self.misses.fetch_add(1, Ordering::Relaxed);
            return true;
        }
        fastrand::u8(..32) == 0
    }
}
