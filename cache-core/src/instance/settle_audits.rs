//! Decides when the audit's differences are due, and evicts the stale entries for the fleet.

use std::collections::BTreeSet;

use super::audits::CacheReader;
use super::state::Instance;
use crate::l1::Author;
use crate::runtime::MonoTime;

impl Instance {
    /// An instance that does not hear the fleet cannot tell that no invalidation came, so it waits.
    pub(crate) async fn settle_audits(&self) {
        let heard_until = self.confirmed().min(self.clock.mono_time());
        self.settle_audits_due_by(heard_until).await;
    }

    /// Settles every audit so far, as if no write were on its way. Gives the readers that have had
    /// stale hits since the last call.
    pub(crate) async fn finish_audits(&self) -> BTreeSet<CacheReader> {
        self.audits.wait_for_background().await;
        if let Some(l2) = &self.l2 {
            let now = self.clock.event_time();
            l2.heartbeat.confirm(now, &self.budget()).await;
        }
        self.settle_audits_due_by(MonoTime::MAX).await;
        self.audits.take_stale_readers()
    }

    async fn settle_audits_due_by(&self, time: MonoTime) {
        let evicts = self.audits.report_stale(time);
        if !evicts.is_empty() {
            self.caches.count_made(&evicts);
            self.publish(evicts, Vec::new(), Author::Other, &self.budget())
                .await;
        }
    }
}
