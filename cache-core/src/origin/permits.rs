//! A limit on loads that run at once.
//!
//! tokio's `Semaphore` will not do: the limit can change at any time, and a permit must not go to a
//! waiter that nobody polls.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct LoadPermits {
    taken: AtomicU64,
    freed: Notify,
    /// Tells of each load that has found no permit, so that audits give theirs up.
    pub(crate) wanted: Notify,
}

/// Dropping it frees the permit.
pub(crate) struct LoadPermit(Arc<LoadPermits>);

impl LoadPermits {
    pub(crate) fn try_take(self: &Arc<Self>, limit: u64) -> Option<LoadPermit> {
        let take = |taken| (taken < limit).then_some(taken + 1);
        let taken = self
            .taken
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, take);
        taken.ok().map(|_| LoadPermit(Arc::clone(self)))
    }

    pub(crate) async fn take(self: &Arc<Self>, limit: u64) -> LoadPermit {
        loop {
            let mut freed = pin!(self.freed.notified());
            freed.as_mut().enable();
            if let Some(permit) = self.try_take(limit) {
                return permit;
            }
            // The timer is for a wake-up that went to a caller whom nobody polls.
            _ = tokio::time::timeout(std::time::Duration::from_secs(1), freed).await;
        }
    }
}

impl Drop for LoadPermit {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Ordering::AcqRel);
        self.0.freed.notify_one();
    }
}
