//! Decides when the audit's differences are due, and evicts the stale entries for the fleet.

use std::collections::BTreeSet;

use super::audits::{CacheReader, Settle};
use super::state::Instance;
use crate::l1::Author;

impl Instance {
    /// An instance that does not hear the fleet cannot tell that no invalidation came, so it waits.
    pub(crate) async fn settle_audits(&self) {
        let heard_until = self.confirmed().min(self.clock.mono_time());
        self.evict_stale(Settle::DueBy(heard_until)).await;
    }

    /// Settles every audit so far, as if no write were on its way. Gives the readers that have had
    /// stale hits since the last call.
    pub(crate) async fn finish_audits(&self) -> BTreeSet<CacheReader> {
        self.audits.wait_for_background().await;
        if let Some(l2) = &self.l2 {
            let now = self.clock.event_time();
            l2.heartbeat.confirm(now, &self.budget()).await;
        }
        self.evict_stale(Settle::All).await;
        self.audits.take_stale_readers()
    }

    async fn evict_stale(&self, settle: Settle) {
        let evicts = self.audits.report_stale(settle);
        if !evicts.is_empty() {
            self.caches.count_made(&evicts);
            self.publish(evicts, Vec::new(), Author::Other, &self.budget())
                .await;
        }
    }
}
