//! The settings of a cache. To add one, add a row here and to the table in `docs/configuration.md`.

use std::time::Duration;

use super::choice::{Codec, Consistency, L1Policy};
use super::error::{ConfigError, Problem, Section};
use super::kind::{
    Beta, CacheSize, Count, Fraction, Kind, OrOff, Share, TimeSpan, ValueSize, Version,
};
use super::table::{Applies, settings};

settings! {
    /// Whether values are kept in the process. On by default.
    l1: bool as bool = true, Live;

    /// Whether values are kept in the store. On by default. Without it, invalidations still reach
    /// the other instances.
    l2: bool as bool = true, Live;

    /// The kill switch: reads go to the origin and nothing is stored, but writes still evict. Off by
    /// default.
    bypass: bool as bool = false, Live;

    /// How long an instance keeps a value in L1. 30 seconds by default, and never more than
    /// [`l2_ttl`](Self::l2_ttl).
    l1_ttl: Duration as TimeSpan = Duration::from_secs(30), Live;

    /// How long a value is fresh. 5 minutes by default.
    l2_ttl: Duration as TimeSpan = Duration::from_secs(300), Live;

    /// How long the cache remembers that the origin has no value. 10 seconds by default, and never
    /// more than [`l2_ttl`](Self::l2_ttl).
    negative_ttl: Duration as TimeSpan = Duration::from_secs(10), Live;

    /// The largest share by which a TTL is shortened at random, so that entries filled together do
    /// not expire together. At least 0 and less than 1; 0.1 by default.
    jitter: f64 as Fraction = 0.1, Live;

    /// How many entries L1 holds. 10,000 by default, and at most a billion.
    l1_max_entries: u64 as Count = 10_000, OnRestart;

    /// How many bytes L1 holds, by an estimate of the memory that its values take. 64 MiB by default,
    /// and at most 1 TiB.
    l1_max_bytes: u64 as CacheSize = 64 << 20, OnRestart;

    /// Which entries a full L1 keeps. TinyLFU by default.
    l1_policy: L1Policy as L1Policy = L1Policy::TinyLfu, OnRestart;

    /// The encoded size above which a value is returned but not stored. 8 MiB by default, and at
    /// most 256 MiB.
    max_value_bytes: usize as ValueSize = 8 << 20, Live;

    /// How long a call waits for another caller's load before it loads the value itself. 10 seconds
    /// by default.
    max_wait: Duration as TimeSpan = Duration::from_secs(10), Live;

    /// How old an L1 entry may be while the instance cannot confirm that it receives every
    /// invalidation. 5 seconds by default.
    degraded_ttl: Duration as TimeSpan = Duration::from_secs(5), Live;

    /// Takes the place of a shorter [`degraded_ttl`](Self::degraded_ttl) while the store is down,
    /// unless the cache is strict. Off by default.
    outage_ttl: Option<Duration> as OrOff<TimeSpan> = None, Live;

    /// When the other instances see a write. Eventually by default.
    consistency: Consistency as Consistency = Consistency::Eventual, Live;

    /// Whether a value depends on the cached reads that its load makes, so that whatever invalidates
    /// one of those invalidates it too. On by default.
    follow_nested: bool as bool = true, Live;

    /// The share of hits for which the body runs too, to check that the origin still has the same
    /// value. An entry that proves stale is counted, logged and evicted. Off by default.
    audit: Option<f64> as OrOff<Share> = None, Live;

    /// The preferred encoding of values in the store.
    codec: Codec as Codec = Codec::default(), Live;

    /// Raise it when the meaning of the values changes: entries of another version are misses. 0 by
    /// default.
    version: u32 as Version = 0, Live;

    /// For how long past its freshness a value is served at once, while one caller refreshes it. Off
    /// by default.
    stale_while_revalidate: Option<Duration> as OrOff<TimeSpan> = None, Live;

    /// For how long past its freshness a value is served when its load fails. Off by
    /// default.
    stale_if_error: Option<Duration> as OrOff<TimeSpan> = None, Live;

    /// XFetch's beta, usually 1: the higher, the sooner before its deadline a read refreshes a value.
    /// Off by default.
    early_refresh: Option<f64> as OrOff<Beta> = None, Live;

    /// How long an entry that nobody reads is kept. Off by default.
    idle_ttl: Option<Duration> as OrOff<TimeSpan> = None, Live;

    /// How long a load may take. Off by default.
    load_timeout: Option<Duration> as OrOff<TimeSpan> = None, Live;

    /// How many loads an instance runs at once. Off by default.
    max_concurrent_loads: Option<u64> as OrOff<Count> = None, Live;

    /// How many loads an instance begins in any one second. Off by default.
    max_loads_per_second: Option<u64> as OrOff<Count> = None, Live;

    /// After how many failed loads in a row an instance sheds all but one per
    /// [`retry_interval`](Self::retry_interval). Off by default.
    max_load_failures: Option<u64> as OrOff<Count> = None, Live;

    /// How long an instance waits between attempts on a failing origin. 1 second by default.
    retry_interval: Duration as TimeSpan = Duration::from_secs(1), Live;

    /// Whether the cache may have writes that the origin lacks, which reads then look for before they
    /// load. Off by default. It needs the `write-behind` feature. The `flush_*` settings,
    /// `max_backlog` and `drain_timeout` apply only when it is on.
    write_behind: bool as bool = false, OnRestart;

    /// How long a write waits for later ones to merge with. 1 second by default.
    flush_interval: Duration as TimeSpan = Duration::from_secs(1), Live;

    /// The most keys in one call of the sink. 500 by default, and never more than 5,000.
    flush_batch: u64 as Count = 500, Live;

    /// How many keys the whole fleet hands to its sinks in a second. Off by default.
    flush_rate: Option<u64> as OrOff<Count> = None, Live;

    /// How long a call of the sink may take. A second later, another worker may take its batch.
    /// 10 seconds by default.
    flush_timeout: Duration as TimeSpan = Duration::from_secs(10), Live;

    /// The pause after the sink has failed, which doubles up to eight times. 100 ms by default.
    flush_backoff: Duration as TimeSpan = Duration::from_millis(100), Live;

    /// How often a write may fail on its own before it becomes a dead letter. 20 by default.
    flush_attempts: u64 as Count = 20, Live;

    /// How many keys may have a pending write, and how many more may be dead letters. 100,000 by
    /// default.
    max_backlog: u64 as Count = 100_000, Live;

    /// How long `flush()` and `shutdown()` wait for pending writes. 20 seconds by default.
    drain_timeout: Duration as TimeSpan = Duration::from_secs(20), Live;
}

impl Settings {
    /// Refuses a setting of this layer that conflicts with another, here or in the layer `below`.
    pub(super) fn check_combination(
        self,
        below: Self,
        section: Section<'_>,
    ) -> Result<(), ConfigError> {
        let all = self.or(below);
        let need_stored_values = [
            (
                "stale_while_revalidate",
                self.stale_while_revalidate.flatten().is_some(),
            ),
            ("stale_if_error", self.stale_if_error.flatten().is_some()),
            ("early_refresh", self.early_refresh.flatten().is_some()),
            ("idle_ttl", self.idle_ttl.flatten().is_some()),
        ];
        if (all.l1, all.l2) == (Some(false), Some(false))
            && let Some((setting, _)) = need_stored_values.into_iter().find(|(_, set)| *set)
        {
            let with = "`l1 = false` and `l2 = false`, which keep no value";
            return Err(section.error(setting, Problem::Conflicts(with)));
        }
        if let (Some(idle_ttl), Some(l2_ttl)) = (self.idle_ttl.flatten(), all.l2_ttl)
            && idle_ttl > l2_ttl
        {
            let with = "a shorter `l2_ttl`, which ends an entry however often it is read";
            return Err(section.error("idle_ttl", Problem::Conflicts(with)));
        }
        if let (Some(outage_ttl), Some(degraded_ttl)) =
            (self.outage_ttl.flatten(), all.degraded_ttl)
            && outage_ttl < degraded_ttl
        {
            let with = "a longer `degraded_ttl`, which holds in an outage too";
            return Err(section.error("outage_ttl", Problem::Conflicts(with)));
        }
        if self.write_behind == Some(true) && !cfg!(feature = "write-behind") {
            let with =
                "a build without the `write-behind` feature, which would miss pending writes";
            return Err(section.error("write_behind", Problem::Conflicts(with)));
        }
        Ok(())
    }

    /// Unsets the settings that are fixed once a cache's L1 has been built.
    pub(crate) const fn without_l1_layout(mut self) -> Self {
        (self.l1_max_entries, self.l1_max_bytes, self.l1_policy) = (None, None, None);
        self
    }

    /// Reads one setting of a config. `l1_ttl` and `l2_ttl` override `ttl`, in any order.
    pub(super) fn read_setting(&mut self, name: &str, text: Option<&str>) -> Result<(), Problem> {
        if name != "ttl" {
            return self.read(name, text);
        }
        *self = self.or(Self::new().ttl(TimeSpan::read(text)?));
        Ok(())
    }

    /// Sets both [`l1_ttl`](Self::l1_ttl) and [`l2_ttl`](Self::l2_ttl).
    #[must_use]
    pub const fn ttl(self, value: Duration) -> Self {
        self.l1_ttl(value).l2_ttl(value)
    }
}

impl Policy {
    pub(crate) fn is_strict(&self) -> bool {
        self.consistency == Consistency::Strict
    }

    /// `None` if no hit is audited.
    #[inline]
    pub(crate) fn audit_share(&self) -> Option<f64> {
        self.audit.filter(|&share| share > 0.0)
    }

    pub(crate) fn l1_layout(&self) -> (u64, u64, L1Policy) {
        (self.l1_max_entries, self.l1_max_bytes, self.l1_policy)
    }

    /// True if the cache uses write-behind and this build lacks the feature. Its loads would not see
    /// pending writes, and would store outdated values for the whole fleet.
    pub(crate) fn misses_pending_writes(&self) -> bool {
        self.write_behind && !cfg!(feature = "write-behind")
    }
}
