//! Tells that L1 lacks a key, with no lock and at a small part of the cost of asking moka.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// With this many counts for each entry, about three in four absent keys are known to be absent.
const COUNTS_PER_ENTRY: u64 = 3;
const MAX_COUNTS: u64 = 1 << 18;

/// A count has four bits. One that reaches this stays there.
const MAX_COUNT: u8 = 15;

/// Where L1 keeps an entry. The number is the position of its count within a byte.
#[derive(Clone, Copy)]
pub(super) enum Tier {
    Probation = 0,
    Moka = 4,
}

/// Counts the entries of each tier by their hash.
pub(super) struct Presence {
    counts: OnceLock<Box<[AtomicU8]>>,
    len: u64,
}

impl Presence {
    pub(super) fn new(entries: u64) -> Self {
        Self {
            counts: OnceLock::new(),
            len: (entries * COUNTS_PER_ENTRY).clamp(1, MAX_COUNTS),
        }
    }

    #[inline]
    pub(super) fn may_have(&self, tier: Tier, hash: u64) -> bool {
        let counts = self.counts.get();
        counts.is_some_and(|it| tier.count_in(it[self.index(hash)].load(Acquire)) > 0)
    }

    /// Comes before the tier has the entry.
    pub(super) fn add(&self, tier: Tier, hash: u64) {
        self.change(tier, hash, u8::checked_add);
    }

    /// Comes after the tier has let go of the entry, and after that has arrived in another.
    pub(super) fn remove(&self, tier: Tier, hash: u64) {
        self.change(tier, hash, u8::checked_sub);
    }

    fn change(&self, tier: Tier, hash: u64, step: fn(u8, u8) -> Option<u8>) {
        let new = || (0..self.len).map(|_| AtomicU8::new(0)).collect();
        let changed =
            |both| step(both, 1 << tier as u8).filter(|_| tier.count_in(both) < MAX_COUNT);
        _ = self.counts.get_or_init(new)[self.index(hash)].fetch_update(AcqRel, Acquire, changed);
    }

    #[inline]
    fn index(&self, hash: u64) -> usize {
        usize::try_from(((hash >> 32) * self.len) >> 32).unwrap_or(0)
    }
}

impl Tier {
    #[inline]
    fn count_in(self, both: u8) -> u8 {
        both >> self as u8 & MAX_COUNT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_has_overflowed_never_says_absent_and_spares_the_other_tier() {
        let presence = Presence::new(10);
        (0..300).for_each(|_| presence.add(Tier::Probation, 7));
        (0..299).for_each(|_| presence.remove(Tier::Probation, 7));
        assert!(presence.may_have(Tier::Probation, 7));
        assert!(!presence.may_have(Tier::Moka, 7));
    }
}
