//! What the quick and the waiting half of a read share: looking in L1, and handing out an entry.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::config::Policy;
use crate::context::Context;
use crate::entry::{Entry, Freshness, Reader};
use crate::instance::{CacheState, Instance};
use crate::l1::L1;
use crate::l2::L2;
use crate::runtime::{MonoTime, TtlTime};
use crate::store::StoreTime;
use crate::telemetry::{Count, Level, ReadInfo};

pub(super) struct Reading<'a> {
    pub(super) instance: &'a Instance,
    pub(super) cache: &'a CacheState,
    pub(super) policy: &'a Policy,
    pub(super) context: &'a Context,
    pub(super) key: &'a str,
    pub(super) reader: Reader,
}

impl Reading<'_> {
    /// The entry that `look` finds in L1 if it is of any use, and the tick up to which it is known
    /// to be current.
    pub(super) fn in_l1<'t>(
        &self,
        look: fn(&L1, &str) -> Option<Arc<Entry>>,
        tags: impl Iterator<Item = &'t str>,
        floor: MonoTime,
        now: TtlTime,
    ) -> Option<(Arc<Entry>, Freshness, MonoTime)> {
        if !self.policy.l1 {
            return None;
        }
        // Read before L1 is: whatever it vouches for has then been applied to the entry.
        let confirmed = self.instance.confirmed();
        let entry = look(&self.cache.l1, self.key)?;
        let as_of = entry.as_of.max(confirmed);
        let freshness = entry.freshness_in_l1(self.policy, now);
        let usable =
            as_of >= floor && freshness != Freshness::Gone && self.reader.takes(&entry, tags);
        usable.then_some((entry, freshness, as_of))
    }

    /// Whether this read is to refresh a fresh entry early.
    #[inline]
    pub(super) fn is_due(&self, entry: &Entry, now: TtlTime) -> bool {
        self.policy.early_refresh.is_some_and(|beta| {
            !entry.is_negative() && entry.life.is_due(self.policy, now, beta, fastrand::f64())
        })
    }

    /// Whether the key filter rules the key out. That counts as the read's answer.
    pub(super) fn is_filtered<'t>(
        &self,
        mut tags: impl Iterator<Item = &'t str>,
        floor: MonoTime,
    ) -> bool {
        let confirmed = self.instance.confirmed();
        let Some(census) = self
            .cache
            .filter
            .current()
            .filter(|_| self.reader.takes_absent)
        else {
            return false;
        };
        // A pending write may be to a key that the origin, and so the filter, does not have yet.
        #[cfg(feature = "write-behind")]
        if self.writes_behind() {
            return false;
        }
        let as_of = census.began.max(confirmed);
        if as_of < floor
            || census.members.contains(self.key)
            || tags.any(|tag| census.members.contains(tag))
        {
            return false;
        }
        for count in [Count::L1Hit, Count::NegativeHit, Count::Filtered] {
            self.cache.counters.add(count);
        }
        self.used(as_of, false);
        self.context.report(|| Some(ReadInfo::filtered()));
        true
    }

    /// Counts a read that `entry` answers without a load of the caller's own.
    #[inline]
    pub(super) fn served(
        &self,
        entry: &Entry,
        level: Level,
        freshness: Freshness,
        as_of: MonoTime,
        now: TtlTime,
    ) {
        let counters = &self.cache.counters;
        match level {
            Level::L1 => counters.add(Count::L1Hit),
            Level::L2 => counters.add(Count::L2Hit),
            Level::Origin => {
                counters.add(Count::Miss);
                counters.add(Count::Joined);
            }
        }
        if entry.is_negative() && level != Level::Origin {
            counters.add(Count::NegativeHit);
        }
        self.handed_out(entry, level, freshness, as_of, now);
    }

    /// Tells all who care that the caller gets `entry`.
    #[inline]
    pub(super) fn handed_out(
        &self,
        entry: &Entry,
        level: Level,
        freshness: Freshness,
        as_of: MonoTime,
        now: TtlTime,
    ) {
        let stale = freshness != Freshness::Fresh;
        if stale {
            self.cache.counters.add(Count::Stale);
        }
        if let Some(usage) = &entry.usage
            && usage.read(now)
            && let Some(l2) = L2::of(self.instance, self.cache, self.policy)
        {
            l2.link.touch(self.key, usage, now);
        }
        self.used(as_of, stale);
        self.context
            .report(|| Some(self.info(entry, level, stale, now)));
    }

    pub(super) fn info(&self, entry: &Entry, level: Level, stale: bool, now: TtlTime) -> ReadInfo {
        let (life, policy) = (&entry.life, self.policy);
        let window = |it: Option<Duration>| it.filter(|_| !entry.is_negative()).unwrap_or_default();
        let loaded_at = match L2::of(self.instance, self.cache, policy) {
            // Until the store has told its time, entries bear no time of day.
            Some(l2) if !l2.link.tells_time() => SystemTime::now()
                .checked_sub(life.age(now))
                .unwrap_or(UNIX_EPOCH),
            _ => UNIX_EPOCH + life.times.written.since(StoreTime::default()),
        };
        ReadInfo {
            level,
            age: life.age(now),
            fresh_for: if stale {
                Duration::ZERO
            } else {
                life.fresh_for(policy, now)
            },
            stale,
            stale_for: life.stale_for(policy, now),
            stale_while_revalidate: window(policy.stale_while_revalidate),
            stale_if_error: window(policy.stale_if_error),
            loaded_at,
            stored: true,
        }
    }

    #[inline]
    pub(super) fn used(&self, as_of: MonoTime, stale: bool) {
        if let Some(outer) = self.context.frames(self.instance.id).next() {
            outer.used(as_of, stale);
        }
    }
}
