//! Counts why each level could not answer a read.
//!
//! The key's history tells what became of its last entry. If that should still be fresh, what the level
//! has in its place decides: size is to blame only if it has nothing.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::request::Request;
use crate::config::Policy;
use crate::entry::Entry;
use crate::instance::{CacheState, CacheView, Causes};
use crate::nested::FollowedReads;
use crate::runtime::TtlTime;
use crate::store::Key;
use crate::telemetry::{Level, MissCause, Missed};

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

/// Why one call would miss at each level.
pub(super) struct MissNotes {
    causes: Causes,
    /// Why L2 could not answer, going only by the first thing that it had in the slot: one more than a
    /// [`MissCause`], or zero if it was not asked.
    l2_finding: AtomicU8,
}

impl MissNotes {
    /// For a read that begins `now`. `l1_finding` is `None` if L1 has nothing at the key.
    pub(super) fn new(
        cache: &CacheState,
        key: &Key,
        l1_finding: Option<MissCause>,
        now: TtlTime,
    ) -> Self {
        let mut causes = cache.history.causes(key, now);
        match l1_finding {
            Some(cause @ MissCause::Invalidated) => (causes.l1, causes.l2) = (cause, cause),
            Some(cause) if causes.l1 == MissCause::PushedOut => causes.l1 = cause,
            _ => {}
        }
        Self {
            causes,
            l2_finding: AtomicU8::new(0),
        }
    }

    pub(super) fn note_l2_finding(&self, cause: MissCause) {
        if self.l2_finding.load(Relaxed) == 0 {
            self.l2_finding.store(cause as u8 + 1, Relaxed);
        }
    }

    /// Counts a miss at each level that comes before `answered_by`.
    pub(super) fn count(&self, view: CacheView<'_>, answered_by: Level) {
        if answered_by == Level::L1 {
            return;
        }
        let (mut causes, counters) = (self.causes, &view.cache.counters);
        let missed_l2 = answered_by == Level::Origin && view.l2().is_some();
        if view.policy.l1 {
            counters.add_miss(Missed::L1, causes.l1);
        }
        if missed_l2 {
            if causes.l2 == MissCause::PushedOut {
                let finding = self.l2_finding.load(Relaxed).checked_sub(1);
                causes.l2 = finding.map_or(MissCause::Expired, MissCause::from_index);
            }
            counters.add_miss(Missed::L2, causes.l2);
        }
        view.cache.history.note_miss(causes, missed_l2);
    }
}

/// `entry` is the key's latest, even if a write has `overtaken` it.
pub(super) fn note_entry(
    view: CacheView<'_>,
    key: &Key,
    entry: &Entry,
    overtaken: bool,
    now: TtlTime,
) {
    // That may mean only that a read in its body failed or was bypassed, so no write is to blame.
    if !entry.has_void_dependency() {
        view.cache
            .history
            .note_entry(key, entry, overtaken, view.policy, now);
    }
}

/// Counts a load that ends `now` if an entry of another cache, which it has read, expires before its own TTL.
pub(super) fn note_input_limit(view: CacheView<'_>, reads: &FollowedReads, now: TtlTime) {
    let CacheView { cache, policy, .. } = view;
    let own_ttl = match view.l2() {
        Some(_) => policy.l2_ttl,
        None => policy.l2_ttl.min(policy.l1_ttl),
    };
    if let Some(input) = &reads.first_to_expire
        && reads.fresh_until < now + own_ttl
        && input.key.cache() != cache.group.name()
    {
        let limits = &cache.counters.input_limits;
        limits.add_load(input.key.cache(), input.is_negative);
    }
}
