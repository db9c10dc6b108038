//! Decides when the audit's differences are due, and evicts the stale entries for the fleet.

use std::collections::BTreeSet;

use super::audits::{CacheReader, Difference, Settle};
use super::hidden_hits::{Suspect, WriteStart};
use super::state::Instance;
use crate::entry::Entry;
use crate::l1::Author;
use crate::store::{Invalidation, Target};

impl Instance {
    /// Records that the hit on `entry` has differed from the origin. If its cache audits every hit, as
    /// in a test, no later write can hide that.
    pub(crate) async fn record_difference(
        &self,
        entry: &Entry,
        difference: Difference,
        audits_all: bool,
    ) {
        let suspect = (audits_all && !difference.entry.is_invalidated()).then(|| {
            let inputs = entry.dependencies.iter().flat_map(|it| it.list.targets());
            let targets = entry.targets().chain(inputs).chain([Target::Namespace]);
            let suspect = Suspect::new(self.fleet(), targets.collect(), difference.entry.clone());
            self.audits.add_suspect(&suspect, &difference);
            suspect
        });
        self.audits.add(&entry.key, difference);
        if let Some(suspect) = suspect
            && self.hear_all_writes().await
        {
            suspect.confirm();
        }
    }

    /// Tells the audits in the process that a write makes `invalidations`: see [`WriteStart::note`].
    pub(crate) fn note_write(&self, start: WriteStart, invalidations: &[Invalidation]) {
        start.note(|| self.fleet(), invalidations);
    }

    /// A number that the instances of one fleet share.
    fn fleet(&self) -> u64 {
        let epoch = self.l2.as_ref().and_then(|l2| l2.subscriber.epoch());
        epoch.unwrap_or(self.id.0)
    }

    /// Tries to hear of every write so far, and says whether it has.
    async fn hear_all_writes(&self) -> bool {
        match &self.l2 {
            Some(l2) => {
                l2.heartbeat
                    .confirm(self.clock.event_time(), &self.budget())
                    .await
            }
            None => true,
        }
    }

    /// An instance that does not hear the fleet cannot tell that no invalidation came, so it waits.
    pub(crate) async fn settle_audits(&self) {
        let heard_until = self.confirmed().min(self.clock.mono_time());
        self.evict_stale(Settle::DueBy(heard_until)).await;
    }

    /// Settles every audit so far, as if no write were on its way. Gives the readers that have had
    /// stale hits since the last call.
    pub(crate) async fn finish_audits(&self) -> BTreeSet<CacheReader> {
        self.audits.wait_for_background().await;
        self.hear_all_writes().await;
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
