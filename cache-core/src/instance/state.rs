//! One member of a fleet: what a manager and all its calls share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::timeout;

use super::caches::Caches;
use super::pending::PendingValues;
use crate::entry::Weighers;
use crate::l2::{Budget, Inbox, L2, Repeats};
use crate::nested::Readers;
use crate::origin::Nesting;
use crate::runtime::{Clock, DetachedTasks, MonoTime};
use crate::store::InstanceId;
use crate::telemetry::Feeds;

pub(crate) struct Instance {
    pub(crate) id: InstanceId,
    pub(crate) clock: Clock,
    pub(crate) caches: Arc<Caches>,
    /// `None` without a store.
    pub(crate) l2: Option<L2>,
    /// The loads that are being stored after their callers have returned.
    pub(crate) fills: Arc<DetachedTasks>,
    /// `None` without the `write-behind` feature.
    pub(crate) pending_values: Option<&'static dyn PendingValues>,
    pub(crate) feeds: Arc<Feeds>,
    pub(crate) repeats: Repeats,
    pub(crate) nesting: Nesting,
    pub(crate) weighers: Weighers,
    /// What the clones of the manager share. The instance is shut down when that is dropped.
    pub(crate) manager: OnceLock<Weak<dyn Readers>>,
    closed: AtomicBool,
}

/// A clone of the manager, which a write holds since its caller's may be the last.
pub(crate) type KeepOpen = Option<Arc<dyn Readers>>;

impl Instance {
    pub(crate) fn new(
        id: InstanceId,
        (clock, runtime): (Clock, Handle),
        caches: Arc<Caches>,
        l2: Option<L2>,
        pending_values: Option<&'static dyn PendingValues>,
        weighers: Weighers,
    ) -> Self {
        Self {
            id,
            feeds: Arc::new(Feeds::new(clock.clone())),
            repeats: Repeats::new(&clock),
            clock,
            caches,
            l2,
            fills: Arc::new(DetachedTasks::new(runtime)),
            pending_values,
            nesting: Nesting::default(),
            weighers,
            manager: OnceLock::new(),
            closed: AtomicBool::new(false),
        }
    }

    /// Every write in the fleet up to this time has been applied here.
    pub(crate) fn confirmed(&self) -> MonoTime {
        self.l2
            .as_ref()
            .map_or(MonoTime::MAX, |l2| l2.subscriber.confirmed())
    }

    /// Tries to hear of every write so far, and says whether it has.
    pub(crate) async fn hear_all_writes(&self) -> bool {
        match &self.l2 {
            Some(l2) => {
                l2.heartbeat
                    .confirm(self.clock.event_time(), &self.budget())
                    .await
            }
            None => true,
        }
    }

    /// Waits, for a second or `store_timeout`, for the loads that are stored after their callers have returned.
    pub(crate) async fn finish_fills(&self) {
        let limit = self.store_timeout().max(Duration::from_secs(1));
        _ = timeout(limit, self.fills.ended()).await;
    }

    /// How long one call may wait for the store.
    pub(crate) fn store_timeout(&self) -> Duration {
        self.l2
            .as_ref()
            .map_or(Duration::ZERO, |l2| l2.client.timeout())
    }

    /// Every call that may go to the store begins here.
    pub(crate) fn budget(&self) -> Budget {
        if let Some(l2) = &self.l2 {
            l2.heartbeat.report_if_task_dropped();
        }
        Budget::new(self.store_timeout())
    }

    pub(crate) fn keep_open(&self) -> KeepOpen {
        self.manager.get()?.upgrade()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::SeqCst)
    }

    /// From here on, reads run their bodies.
    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.caches.drop_all();
    }

    /// Starts to build the key filter of `cache`. From here on, the build hears of every write.
    #[cfg(feature = "bloom")]
    pub(crate) fn begin_filter<'a>(
        &self,
        cache: &'a super::cache::CacheState,
        expected_keys: usize,
    ) -> crate::l1::FilterBuild<'a> {
        self.caches.any_filter.store(true, Ordering::SeqCst);
        let stamp = self.caches.stamps.watch([cache.group.clone()]).remove(0);
        cache
            .filter
            .begin(expected_keys, stamp, self.clock.event_time())
    }
}
