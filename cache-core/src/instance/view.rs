//! A cache as one call sees it.

use std::sync::Arc;

use super::cache::CacheState;
use super::pending::PendingValue;
use super::state::Instance;
use crate::config::Policy;
use crate::entry::ValueType;
use crate::l2::{Budget, L2Cache, Unanswered};
use crate::store::Key;

/// A cache on its instance, under the policy that was in force when the call began.
#[derive(Clone, Copy)]
pub(crate) struct CacheView<'a> {
    pub(crate) instance: &'a Instance,
    pub(crate) cache: &'a CacheState,
    pub(crate) policy: &'a Policy,
}

/// What a [`CacheView`] borrows. A call that has to wait holds on to it, by one count of references. That
/// is on a CPU cache line of its own.
#[repr(align(64))]
pub(crate) struct BoundCache {
    pub(crate) instance: Arc<Instance>,
    pub(crate) cache: Arc<CacheState>,
    pub(crate) policy: Policy,
}

impl BoundCache {
    #[inline]
    pub(crate) fn view(&self) -> CacheView<'_> {
        CacheView {
            instance: &self.instance,
            cache: &self.cache,
            policy: &self.policy,
        }
    }
}

impl<'a> CacheView<'a> {
    /// `None` without a store, or with `l2 = false`.
    pub(crate) fn l2(self) -> Option<L2Cache<'a>> {
        let Self {
            instance,
            cache,
            policy,
        } = self;
        Some(L2Cache {
            level: instance.l2.as_ref().filter(|_| policy.l2)?,
            stamps: &instance.caches.stamps,
            dependents: &instance.caches.dependents,
            readers: &instance.manager,
            name: &cache.name,
            group: &cache.group,
            counters: &cache.counters,
            weighers: &instance.weighers,
            has_timed_out: &cache.has_timed_out,
            policy,
        })
    }

    /// The value that was written behind at `key`. `None` if the instance has no pending writes to look in.
    pub(crate) async fn find_pending_write(
        self,
        key: &Key,
        value_type: ValueType,
        budget: &Budget,
    ) -> Option<Result<PendingValue, Unanswered>> {
        let (values, l2) = self
            .instance
            .pending_values
            .zip(self.instance.l2.as_ref())?;
        Some(
            values
                .find(l2, key, self.policy.version, value_type, budget)
                .await,
        )
    }

    /// Whether the origin may lack writes to this cache.
    pub(crate) fn writes_behind(self) -> bool {
        let has_handle = &self.cache.has_write_behind_handle;
        self.policy.write_behind || has_handle.load(std::sync::atomic::Ordering::SeqCst)
    }
}
