//! Decides when the audit's differences are due, and evicts the stale entries for the fleet.

use std::collections::BTreeSet;

use super::differences::{Audits, CacheReader, Difference, Settle};
use super::suspects::{Suspect, fleet};
use crate::entry::Entry;
use crate::instance::{CacheView, Instance};
use crate::l1::Author;
use crate::store::Target;

impl Audits {
    /// The hit on `entry` has differed from the origin. If its cache audits every hit, as in a test, no
    /// later write can hide that.
    pub(super) async fn record(&self, view: CacheView<'_>, entry: &Entry, difference: Difference) {
        let audits_all = view.policy.audit_share() >= Some(1.0);
        let suspect = (audits_all && !difference.entry.is_invalidated()).then(|| {
            let inputs = entry
                .dependencies()
                .into_iter()
                .flat_map(|it| it.list.targets());
            let targets = entry.targets().chain(inputs).chain([Target::Namespace]);
            let suspect = Suspect::new(
                fleet(view.instance),
                targets.collect(),
                difference.entry.clone(),
            );
            self.add_suspect(&suspect, &difference);
            suspect
        });
        self.add(&entry.key(), difference);
        if let Some(suspect) = suspect
            && view.instance.hear_all_writes().await
        {
            suspect.confirm();
        }
    }

    /// Its share of the instance's tick. An instance that does not hear the fleet cannot tell that no
    /// invalidation came, so it waits.
    pub(crate) fn tick(&self, instance: &Instance) {
        let heard_until = instance.confirmed().min(instance.clock.mono_time());
        let evicts = self.report_stale(Settle::DueBy(heard_until));
        if !evicts.is_empty() {
            instance.caches.count_made(&evicts);
            instance.publish_later(&evicts);
        }
    }

    /// Settles every audit so far, as if no write were on its way. Gives the readers that have had stale
    /// hits since the last call.
    pub(crate) async fn finish(&self, instance: &Instance) -> BTreeSet<CacheReader> {
        self.wait_for_running().await;
        instance.hear_all_writes().await;
        let evicts = self.report_stale(Settle::All);
        instance.caches.count_made(&evicts);
        instance
            .publish(&evicts, Vec::new(), Author::Other, &instance.budget())
            .await;
        self.take_stale_readers()
    }
}
