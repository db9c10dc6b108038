//! What each cache has done, as a snapshot.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::counters::{Count, Counters, Missed, Timed};
use super::input_limits::InputLimit;
use super::latency::Latency;
use super::miss_causes::MissCauses;

/// The counts of one instance since it was built. `Display` prints them as a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Stats {
    pub(crate) caches: BTreeMap<String, CacheStats>,
    pub(crate) unused: Vec<String>,
    pub(crate) tags: TagStats,
}

impl Stats {
    /// The counts of one cache, once some code has used it.
    #[must_use]
    pub fn cache(&self, name: &str) -> Option<&CacheStats> {
        self.caches.get(name)
    }

    /// Every cache in use, by name.
    pub fn caches(&self) -> impl Iterator<Item = (&str, &CacheStats)> {
        self.caches.iter().map(|(name, it)| (name.as_str(), it))
    }

    /// The invalidations of tags, which belong to no one cache.
    #[must_use]
    pub fn tags(&self) -> &TagStats {
        &self.tags
    }

    /// The caches that the config names and no code has used so far: probably typos.
    pub fn unused(&self) -> impl Iterator<Item = &str> {
        self.unused.iter().map(String::as_str)
    }
}

/// Evicts and soft purges of tags.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TagStats {
    /// The evicts and purges that this instance made.
    pub sent: u64,
    /// The evicts and purges that came from other instances.
    pub received: u64,
    /// The evicts and purges that had to wait for the store.
    pub queued: u64,
}

impl TagStats {
    pub(crate) fn new(counters: &Counters) -> Self {
        Self {
            sent: counters.get(Count::Evict),
            received: counters.get(Count::InvalidationReceived),
            queued: counters.get(Count::InvalidationQueued),
        }
    }
}

/// The counts of one cache. Each read is one of `l1_hits`, `l2_hits`, `misses` and `bypassed`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CacheStats {
    /// Reads that L1 answered.
    pub l1_hits: u64,
    /// Reads that L2 answered.
    pub l2_hits: u64,
    /// Of the hits, those that said that the origin has no value.
    pub negative_hits: u64,
    /// Reads that neither level could answer.
    pub misses: u64,
    /// Of the misses, those that a warm-up loaded.
    pub warmup_misses: u64,
    /// Why L1 could not answer the L2 hits and the misses. All zero with `l1 = false`.
    pub l1_miss_causes: MissCauses,
    /// Why L2 could not answer the misses. All zero without an L2.
    pub l2_miss_causes: MissCauses,
    /// Audited hits for which the origin had the same value.
    pub audits_same: u64,
    /// Audited hits for which it had another, and no invalidation came to explain that.
    pub audits_stale: u64,
    /// Hits that were picked for the audit and gave no result, as when the origin had no room or failed.
    pub audits_skipped: u64,
    /// Of the misses, those that another caller's load answered, here or on another instance.
    pub joined: u64,
    /// Reads that went around the cache: `bypass` was on, or the cache could not serve this code.
    pub bypassed: u64,
    /// Loads that began.
    pub loads: u64,
    /// Loads that gave an error, timed out or panicked.
    pub load_errors: u64,
    /// Loads that were not stored because a write overtook them.
    pub refused_fills: u64,
    /// Values that were not stored because they were too large or would not encode.
    pub unstorable: u64,
    /// L2 entries that were damaged, foreign or of another type.
    pub unreadable: u64,
    /// Store operations that failed or timed out.
    pub store_errors: u64,
    /// Reads that were given a value past its freshness.
    pub stale: u64,
    /// Of the loads, those that were to replace a value which could still be served.
    pub refreshes: u64,
    /// Of the load errors, those that ran into `load_timeout`.
    pub load_timeouts: u64,
    /// Of the load errors, those that the code calls `exempt`, and that say nothing against the origin.
    pub exempt_errors: u64,
    /// Loads that did not begin, because of a limit or the origin's breaker.
    pub shed: u64,
    /// Of the negative L1 hits, those that the key filter gave.
    pub filtered: u64,
    /// Keys that this instance has evicted or put.
    pub evicts: u64,
    /// Keys that this instance has soft-purged.
    pub purges: u64,
    /// How often this instance has cleared or soft-purged the whole cache.
    pub clears: u64,
    /// Invalidations of this cache or its keys that came from other instances.
    pub invalidations_received: u64,
    /// Invalidations of this cache or its keys that had to wait for the store.
    pub invalidations_queued: u64,
    /// Loads that are running.
    pub loads_in_flight: u64,
    /// How long loads took, however they ended.
    pub load_latency: Latency,
    /// How long calls waited for the store, for each operation.
    pub store_latency: Latency,
    /// Entries in L1.
    pub l1_entries: u64,
    /// An estimate of the memory that their values take.
    pub l1_bytes: u64,
    /// Entries that a full L1 has dropped or refused.
    pub l1_evicted_for_size: u64,
    /// Entries that have left L1 through age.
    pub l1_expired: u64,
    /// Entries that have left L1 through an invalidation of their key or cache.
    pub l1_invalidated: u64,
    /// Keys with a pending write in the whole fleet, as of the last second. Like the next two, it is
    /// zero on an instance that has no write-behind handle for the cache.
    pub write_behind_backlog: u64,
    /// How long the oldest of those writes had waited then.
    pub write_behind_age: Duration,
    /// Pending writes that the workers have given up on.
    pub write_behind_dead_letters: u64,
    /// Two functions share this cache and both leave their key implicit. Only the first is cached.
    pub key_conflict: bool,
    hit_rate: f64,
    /// For the advice of the inspection page.
    input_limits: Vec<InputLimit>,
}

impl CacheStats {
    pub(crate) fn new(counters: &Counters, l1_entries: u64, key_conflict: bool) -> Self {
        let [l1_hits, l2_hits, misses] =
            [Count::L1Hit, Count::L2Hit, Count::Miss].map(|count| counters.get(count));
        // What has ended is read before what has begun, so that a race cannot understate the
        // loads in flight or the bytes in L1.
        let (load_latency, bytes_out) =
            (counters.latency(Timed::Load), counters.get(Count::BytesOut));
        let loads = counters.get(Count::Load);
        #[expect(clippy::cast_precision_loss, reason = "a rate needs few digits")]
        let hit_rate = (l1_hits + l2_hits) as f64 / (l1_hits + l2_hits + misses).max(1) as f64;
        Self {
            l1_hits,
            l2_hits,
            negative_hits: counters.get(Count::NegativeHit),
            misses,
            warmup_misses: counters.get(Count::WarmupMiss),
            l1_miss_causes: counters.miss_causes(Missed::L1),
            l2_miss_causes: counters.miss_causes(Missed::L2),
            audits_same: counters.get(Count::AuditSame),
            audits_stale: counters.get(Count::AuditStale),
            audits_skipped: counters.get(Count::AuditSkipped),
            joined: counters.get(Count::Joined),
            bypassed: counters.get(Count::Bypassed),
            loads,
            load_errors: counters.get(Count::LoadError),
            refused_fills: counters.get(Count::RefusedFill),
            unstorable: counters.get(Count::Unstorable),
            unreadable: counters.get(Count::Unreadable),
            store_errors: counters.get(Count::StoreError),
            stale: counters.get(Count::Stale),
            refreshes: counters.get(Count::Refresh),
            load_timeouts: counters.get(Count::LoadTimeout),
            exempt_errors: counters.get(Count::ExemptError),
            shed: counters.get(Count::Shed),
            filtered: counters.get(Count::Filtered),
            evicts: counters.get(Count::Evict),
            purges: counters.get(Count::Purge),
            clears: counters.get(Count::Clear),
            invalidations_received: counters.get(Count::InvalidationReceived),
            invalidations_queued: counters.get(Count::InvalidationQueued),
            loads_in_flight: loads.saturating_sub(load_latency.count()),
            load_latency,
            store_latency: counters.latency(Timed::StoreCall),
            l1_entries,
            l1_bytes: counters.get(Count::BytesIn).saturating_sub(bytes_out),
            l1_evicted_for_size: counters.get(Count::EvictedForSize),
            l1_expired: counters.get(Count::Expired),
            l1_invalidated: counters.get(Count::Invalidated),
            write_behind_backlog: 0,
            write_behind_age: Duration::ZERO,
            write_behind_dead_letters: 0,
            key_conflict,
            hit_rate,
            input_limits: counters.input_limits.snapshot(),
        }
    }

    /// Hits as a share of hits and misses, from 0 to 1.
    #[must_use]
    pub fn hit_rate(&self) -> f64 {
        self.hit_rate
    }
}
