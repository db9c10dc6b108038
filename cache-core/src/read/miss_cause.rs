//! Counts why each level could not answer a read.

use super::call::{CacheAccess, Call};
use crate::entry::{EarlyRefresh, Entry};
use crate::instance::Causes;
use crate::runtime::TtlTime;
use crate::telemetry::{Level, MissCause};

impl Call {
    pub(super) fn find_miss_causes(&self, may_be_in_l1: bool, now: TtlTime) -> Option<Causes> {
        if self.access == CacheAccess::OriginOnly || self.audited_l1_hit().is_some() {
            return None;
        }
        let mut causes = self.cache.history.causes(&self.key, now);
        let may_be_in_l2 = matches!(self.lookup().criteria.early_refresh, EarlyRefresh::Of(_))
            || (self.instance.l2.as_ref()).is_some_and(|l2| l2.client.is_down());
        // Size is not to blame for an entry that is there, and is too old for this read.
        for (cause, may_be_there) in [
            (&mut causes.l1, may_be_in_l1),
            (&mut causes.l2, may_be_in_l2),
        ] {
            if may_be_there && *cause == MissCause::PushedOut {
                *cause = MissCause::Expired;
            }
        }
        Some(causes)
    }

    /// Counts a miss at each level that comes before `answered_by`.
    pub(super) fn count_miss_causes(&self, answered_by: Level) {
        let Some(causes) = self.miss_causes.filter(|_| answered_by != Level::L1) else {
            return;
        };
        let missed_l2 = answered_by == Level::Origin && self.view().l2().is_some();
        if self.policy.l1 {
            self.cache.counters.l1_misses.add(causes.l1);
        }
        if missed_l2 {
            self.cache.counters.l2_misses.add(causes.l2);
        }
        self.cache.history.note_miss(causes, missed_l2);
    }

    pub(super) fn note_entry(&self, entry: &Entry, refused: bool) {
        let history = &self.cache.history;
        history.note_entry(entry, refused, &self.policy, self.now());
    }
}
