//! Counts why each level could not answer a read.
//!
//! The key's history tells what became of its last entry. If that should still be fresh, what the level
//! has in its place decides: size is to blame only if it has nothing.

use super::call::{CacheAccess, Call};
use super::request::Request;
use crate::config::Policy;
use crate::entry::Entry;
use crate::instance::Causes;
use crate::runtime::TtlTime;
use crate::telemetry::{Level, MissCause};

/// The cause, should an entry that L1 has not answer the read.
pub(super) fn why_unfit(entry: &Entry, request: &Request<'_>, policy: &Policy) -> MissCause {
    if entry.is_superseded() || entry.version != policy.version {
        MissCause::Invalidated
    } else if request.reader.accepts(entry, request.tags) {
        MissCause::Expired
    } else {
        MissCause::FirstSeen
    }
}

impl Call {
    /// `l1_finding` is `None` if L1 has nothing at the key.
    pub(super) fn find_miss_causes(&self, l1_finding: Option<MissCause>) -> Option<Causes> {
        if self.access == CacheAccess::OriginOnly || self.audited_hit().is_some() {
            return None;
        }
        let mut causes = self.cache.history.causes(&self.key, self.began.ttl);
        match l1_finding {
            Some(cause @ MissCause::Invalidated) => (causes.l1, causes.l2) = (cause, cause),
            Some(cause) if causes.l1 == MissCause::PushedOut => causes.l1 = cause,
            _ => {}
        }
        Some(causes)
    }

    /// Counts a miss at each level that comes before `answered_by`.
    pub(super) fn count_miss_causes(&self, answered_by: Level) {
        let Some(mut causes) = self.miss_causes.filter(|_| answered_by != Level::L1) else {
            return;
        };
        let missed_l2 = answered_by == Level::Origin && self.view().l2().is_some();
        if self.policy.l1 {
            self.cache.counters.l1_misses.add(causes.l1);
        }
        if missed_l2 {
            if causes.l2 == MissCause::PushedOut {
                causes.l2 = self.l2_finding.get().copied().unwrap_or(MissCause::Expired);
            }
            self.cache.counters.l2_misses.add(causes.l2);
        }
        self.cache.history.note_miss(causes, missed_l2);
    }

    /// `entry` is the key's latest, even if a write has `overtaken` it.
    pub(super) fn note_entry(&self, entry: &Entry, overtaken: bool, now: TtlTime) {
        // That may mean only that a read in its body failed or was bypassed, so no write is to blame.
        if !entry.has_void_dependency() {
            let history = &self.cache.history;
            history.note_entry(&self.key, entry, overtaken, &self.policy, now);
        }
    }
}
