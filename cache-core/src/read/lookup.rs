//! What every step of a read does with an entry: has it judged, and serves it.

use super::info::info;
use super::nested;
use crate::context::{Context, Uncommitted};
use crate::entry::{Criteria, Entry, Floor, SharedEntry, Source, Verdict, judge};
use crate::instance::{CacheView, FeedCheck};
use crate::runtime::{MonoTime, Now, TtlTime};
use crate::telemetry::{Count, Level};

/// One read of one key. It only borrows, so that a hit in L1 allocates nothing.
pub(super) struct Lookup<'a> {
    pub(super) view: CacheView<'a>,
    pub(super) context: &'a Context,
    pub(super) key: &'a str,
    /// When the call began, or `MAX` if it has not waited for anything yet.
    pub(super) began: MonoTime,
    pub(super) floor: Floor,
    pub(super) criteria: Criteria<'a>,
}

/// An entry that is of some use to a read.
#[derive(Clone)]
pub(super) struct UsableEntry {
    pub(super) entry: SharedEntry,
    pub(super) level: Level,
    /// Never `Miss`.
    pub(super) verdict: Verdict,
    /// It is known to reflect every write before this.
    pub(super) as_of: MonoTime,
    pub(super) judged_at: TtlTime,
}

impl UsableEntry {
    pub(super) fn needs_no_load(&self) -> bool {
        matches!(self.verdict, Verdict::Serve { .. })
    }
}

impl Lookup<'_> {
    /// Asks [`judge`], and then the caller's transaction whether it has invalidated the entry.
    #[inline]
    pub(super) fn judge(
        &self,
        (entry, level): (SharedEntry, Level),
        source: Source,
        as_of: MonoTime,
        now: Now,
    ) -> Option<UsableEntry> {
        let CacheView {
            instance,
            cache,
            policy,
        } = self.view;
        let floor = entry.dependencies().map_or(self.floor, |inputs| {
            self.floor
                .and(instance.floor_of_inputs(policy, inputs, self.began))
        });
        let verdict = judge(&entry, source, (as_of, floor), &self.criteria, now);
        let verdict = self.limit_to_feeds(verdict, &entry, source, now);
        if verdict == Verdict::Miss && self.criteria.reader.owner.has_other_order(entry.owner()) {
            cache.mistakes.report_map_order();
        }
        let covers = |it: &dyn Uncommitted| it.covers(self.view.instance.id, &entry);
        let is_miss =
            verdict == Verdict::Miss || self.context.transaction.as_deref().is_some_and(covers);
        (!is_miss).then_some(UsableEntry {
            entry,
            level,
            verdict,
            as_of,
            judged_at: now.ttl,
        })
    }

    /// Overrules `verdict` if a feed is behind, and the entry may lack a change that it has not read.
    #[inline]
    fn limit_to_feeds(&self, verdict: Verdict, entry: &Entry, source: Source, now: Now) -> Verdict {
        let (instance, policy) = (self.view.instance, self.view.policy);
        let holds_until = instance.feeds_hold_until(policy, Some(entry));
        if now.mono < holds_until {
            return verdict.no_longer_than(holds_until);
        }
        let read = FeedCheck {
            policy,
            key: self.key,
            entry,
            source,
            began: self.began,
            is_nested: self.context.frame(instance.id).is_some(),
        };
        instance.judge_behind_feed(verdict, &read, now)
    }

    /// Judges an entry that L1 has. `confirmed` is the instance's from before L1 was read: whatever that
    /// vouches for has then been applied to the entry.
    #[inline]
    pub(super) fn judge_in_l1(
        &self,
        entry: SharedEntry,
        confirmed: MonoTime,
        now: Now,
    ) -> Option<UsableEntry> {
        let as_of = entry.as_of.max(confirmed);
        self.judge((entry, Level::L1), Source::L1, as_of, now)
    }

    /// Judges what the caller's own transaction has put, which no floor makes too old.
    pub(super) fn judge_own_put(&self, entry: SharedEntry, now: Now) -> Option<UsableEntry> {
        let as_of = entry.as_of;
        let hit = self.judge((entry, Level::L1), Source::JustMade, MonoTime::MAX, now)?;
        Some(UsableEntry { as_of, ..hit })
    }

    /// Counts and reports a read that is answered without a load of the caller's own.
    #[inline]
    pub(super) fn serve(&self, hit: &UsableEntry) {
        let counters = &self.view.cache.counters;
        match hit.level {
            Level::L1 => counters.add(Count::L1Hit),
            Level::L2 => counters.add(Count::L2Hit),
            Level::Origin => {
                counters.add(Count::Miss);
                counters.add(Count::Joined);
            }
        }
        if hit.entry.is_negative() && hit.level != Level::Origin {
            counters.add(Count::NegativeHit);
        }
        self.report(hit);
    }

    /// Tells `idle_ttl`, the body around the call and `with_info` that the caller gets `hit`.
    #[inline]
    pub(super) fn report(&self, hit: &UsableEntry) {
        let (stale, now) = (hit.verdict.is_stale(), hit.judged_at);
        if stale {
            self.view.cache.counters.add(Count::Stale);
        }
        if let Some(timer) = &hit.entry.features().idle
            && timer.note_read(now)
            && let Some(l2) = self.view.l2()
        {
            l2.level.outbox.upkeep.touch(self.key, timer, now);
        }
        nested::answer(
            self.context,
            self.view,
            (self.key, &hit.entry),
            hit.as_of,
            stale,
        );
        self.context
            .report(|| info(self.view, &hit.entry, hit.level, stale, now));
    }

    /// If the Bloom filter rules the key out, counts and reports that as the answer, and says so.
    #[cfg(feature = "bloom")]
    pub(super) fn serve_from_filter(&self) -> bool {
        let (
            CacheView {
                instance, cache, ..
            },
            wanted,
        ) = (self.view, &self.criteria);
        let confirmed = instance.confirmed();
        // A pending write may be to a key that the origin, and so the filter, does not have yet.
        // A body that follows this read needs an entry, which other instances can check.
        let applies = |_: &_| {
            wanted.reader.takes_negative
                && !self.view.writes_behind()
                && !nested::is_followed(self.context, instance)
                && (instance.feeds.is_empty()
                    || instance.clock.mono_time() < instance.feeds_hold_until(wanted.policy, None))
        };
        let Some(bloom) = cache.filter.current().filter(applies) else {
            return false;
        };
        let as_of = bloom.began.max(confirmed);
        let mut names = wanted
            .tags
            .iter()
            .map(crate::entry::key::EncodedKey::as_str)
            .chain([self.key]);
        if as_of < self.floor.since || names.any(|name| bloom.keys.contains(name)) {
            return false;
        }
        for count in [Count::L1Hit, Count::NegativeHit, Count::Filtered] {
            cache.counters.add(count);
        }
        nested::answer_without_entry(self.context, instance, as_of);
        self.context.report(crate::telemetry::ReadInfo::filtered);
        true
    }
}
