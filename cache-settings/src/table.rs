//! The settings of a cache. To add one, add a row here and to the table in `docs/configuration.md`.

/// Calls the macro `$then` with all rows. Each is the documentation of the setter, and then
/// `name: Type as Kind = built-in value, Live or OnRestart;`. The caller has the kinds in scope.
#[doc(hidden)]
#[macro_export]
macro_rules! with_settings {
    ($then:ident) => {
        $then! {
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
    };
}
