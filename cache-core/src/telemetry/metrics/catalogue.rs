//! Every metric: its name, its meaning and where it is read. No label holds a key or a tag.

use super::family::Reading::{Counter, Gauge, Histogram};
use super::family::{Family, Reading, Series, float};
use crate::telemetry::health::{Health, State};
use crate::telemetry::stats::{CacheStats, Stats};

type Labels = &'static [(&'static str, &'static str)];
type Read = fn(&CacheStats) -> Reading<'_>;

struct PerCache {
    name: &'static str,
    help: &'static str,
    series: &'static [(Labels, Read)],
}

const PER_CACHE: &[PerCache] = &[
    PerCache {
        name: "cache_requests_total",
        help: "Cached reads, by outcome and by the level that answered.",
        series: &[
            (&[("outcome", "hit"), ("level", "l1")], |it| {
                Counter(it.l1_hits)
            }),
            (&[("outcome", "hit"), ("level", "l2")], |it| {
                Counter(it.l2_hits)
            }),
            (&[("outcome", "miss"), ("level", "origin")], |it| {
                Counter(it.misses)
            }),
            (&[("outcome", "bypass"), ("level", "origin")], |it| {
                Counter(it.bypassed)
            }),
        ],
    },
    PerCache {
        name: "cache_negative_hits_total",
        help: "Hits that said that there is no such thing.",
        series: &[(&[], |it| Counter(it.negative_hits))],
    },
    PerCache {
        name: "cache_filtered_hits_total",
        help: "Negative hits that the key filter gave.",
        series: &[(&[], |it| Counter(it.filtered))],
    },
    PerCache {
        name: "cache_stale_answers_total",
        help: "Reads that were given a value past its freshness.",
        series: &[(&[], |it| Counter(it.stale))],
    },
    PerCache {
        name: "cache_joined_waiters_total",
        help: "Misses that another caller's load answered.",
        series: &[(&[], |it| Counter(it.joined))],
    },
    PerCache {
        name: "cache_loads_total",
        help: "Loads that began.",
        series: &[(&[], |it| Counter(it.loads))],
    },
    PerCache {
        name: "cache_loads_in_flight",
        help: "Loads that have begun and not ended.",
        series: &[(&[], |it| Gauge(float(it.loads_in_flight)))],
    },
    PerCache {
        name: "cache_load_duration_seconds",
        help: "How long loads took.",
        series: &[(&[], |it| Histogram(&it.load_latency))],
    },
    PerCache {
        name: "cache_load_errors_total",
        help: "Loads that gave an error, timed out or panicked.",
        series: &[(&[], |it| Counter(it.load_errors))],
    },
    PerCache {
        name: "cache_load_timeouts_total",
        help: "Loads that ran into load_timeout.",
        series: &[(&[], |it| Counter(it.load_timeouts))],
    },
    PerCache {
        name: "cache_refreshes_total",
        help: "Loads that were to replace a value which could still be served.",
        series: &[(&[], |it| Counter(it.refreshes))],
    },
    PerCache {
        name: "cache_shed_loads_total",
        help: "Loads that did not begin, because of a limit or the origin's breaker.",
        series: &[(&[], |it| Counter(it.shed))],
    },
    PerCache {
        name: "cache_refused_fills_total",
        help: "Loads that were not stored because a write overtook them.",
        series: &[(&[], |it| Counter(it.refused_fills))],
    },
    PerCache {
        name: "cache_unstorable_values_total",
        help: "Values that were too large or would not encode.",
        series: &[(&[], |it| Counter(it.unstorable))],
    },
    PerCache {
        name: "cache_unreadable_entries_total",
        help: "L2 entries that were damaged, foreign or of another type.",
        series: &[(&[], |it| Counter(it.unreadable))],
    },
    PerCache {
        name: "cache_l1_entries",
        help: "Entries in L1.",
        series: &[(&[], |it| Gauge(float(it.l1_entries)))],
    },
    PerCache {
        name: "cache_l1_bytes",
        help: "The encoded size of the entries in L1.",
        series: &[(&[], |it| Gauge(float(it.l1_bytes)))],
    },
    PerCache {
        name: "cache_l1_evictions_total",
        help: "Entries that left L1, by cause.",
        series: &[
            (&[("cause", "size")], |it| Counter(it.l1_evicted_for_size)),
            (&[("cause", "expired")], |it| Counter(it.l1_expired)),
            (&[("cause", "invalidated")], |it| Counter(it.l1_invalidated)),
        ],
    },
    PerCache {
        name: "cache_invalidations_sent_total",
        help: "Invalidations that this instance made. A put counts as an evict.",
        series: &[
            (&[("kind", "evict")], |it| Counter(it.evicts)),
            (&[("kind", "purge")], |it| Counter(it.purges)),
            (&[("kind", "clear")], |it| Counter(it.clears)),
        ],
    },
    PerCache {
        name: "cache_invalidations_received_total",
        help: "Invalidations that came from other instances.",
        series: &[(&[], |it| Counter(it.invalidations_received))],
    },
    PerCache {
        name: "cache_invalidations_queued_total",
        help: "Invalidations that were queued for later delivery to the store.",
        series: &[(&[], |it| Counter(it.invalidations_queued))],
    },
    PerCache {
        name: "cache_store_duration_seconds",
        help: "How long calls to the store took.",
        series: &[(&[], |it| Histogram(&it.store_latency))],
    },
    PerCache {
        name: "cache_store_errors_total",
        help: "Calls to the store that failed or timed out.",
        series: &[(&[], |it| Counter(it.store_errors))],
    },
    PerCache {
        name: "cache_write_behind_backlog",
        help: "Writes in the whole fleet that have yet to reach the origin.",
        series: &[(&[], |it| Gauge(float(it.write_behind_backlog)))],
    },
    PerCache {
        name: "cache_write_behind_age_seconds",
        help: "The age of the oldest write that has yet to reach the origin.",
        series: &[(&[], |it| Gauge(it.write_behind_age.as_secs_f64()))],
    },
    PerCache {
        name: "cache_write_behind_dead_letters",
        help: "Writes in the whole fleet that kept failing, and wait for a replay or a discard.",
        series: &[(&[], |it| Gauge(float(it.write_behind_dead_letters)))],
    },
    PerCache {
        name: "cache_key_conflict",
        help: "1 if two functions share the cache and both leave their key implicit.",
        series: &[(&[], |it| Gauge(it.key_conflict.into()))],
    },
];

const STATES: [(State, &str); 4] = [
    (State::Healthy, "healthy"),
    (State::Degraded, "degraded"),
    (State::Down, "down"),
    (State::Closed, "closed"),
];

pub(super) fn families<'a>(stats: &'a Stats, health: &Health) -> Vec<Family<'a>> {
    let single = |name, help, reading| Family {
        name,
        help,
        series: vec![Series {
            labels: Vec::new(),
            reading,
        }],
    };
    let flag = |(state, label)| Series {
        labels: vec![("state", label)],
        reading: Gauge((health.state() == state).into()),
    };
    let mut families = vec![
        Family {
            name: "cache_state",
            help: "1 for the instance's state with its store. In `down` the breaker is open.",
            series: STATES.map(flag).into(),
        },
        single(
            "cache_invalidation_backlog",
            "Invalidations that have yet to reach the store.",
            Gauge(float(health.backlog() as u64)),
        ),
        single(
            "cache_gaps_total",
            "Times that L1 was dropped because an invalidation may have been missed.",
            Counter(health.gaps()),
        ),
        single(
            "cache_tag_invalidations_sent_total",
            "Tags that this instance evicted or soft-purged.",
            Counter(stats.tags().sent),
        ),
        single(
            "cache_tag_invalidations_received_total",
            "Invalidations of tags that came from other instances.",
            Counter(stats.tags().received),
        ),
        single(
            "cache_tag_invalidations_queued_total",
            "Invalidations of tags that were queued for later delivery to the store.",
            Counter(stats.tags().queued),
        ),
    ];
    families.extend(PER_CACHE.iter().map(|metric| metric.read(stats)));
    families
}

impl PerCache {
    fn read<'a>(&self, stats: &'a Stats) -> Family<'a> {
        let of_cache = |(cache, counts)| {
            self.series.iter().map(move |&(labels, read)| Series {
                labels: [&[("cache", cache)], labels].concat(),
                reading: read(counts),
            })
        };
        Family {
            name: self.name,
            help: self.help,
            series: stats.caches().flat_map(of_cache).collect(),
        }
    }
}
