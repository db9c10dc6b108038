//! Every metric: its name, its value and its help text. No label holds a key or a tag.

use super::family::Reading::{Counter, Gauge, Histogram};
use super::family::{Family, Series, float};
use crate::telemetry::feed::FeedHealth;
use crate::telemetry::health::{Health, State};
use crate::telemetry::stats::{CacheStats, Stats};

/// Builds a `Family` from each row. A row has the name, then each series as its labels (if any) and
/// its reading, then the help text.
macro_rules! families {
    ($(
        $name:literal =>
            $($([$($label:ident = $value:literal),+])? $kind:ident($reading:expr),)+
            $help:literal;
    )*) => {
        vec![$(Family {
            name: $name,
            help: $help,
            series: vec![$(Series {
                labels: vec![$($((stringify!($label), $value)),+)?],
                reading: $kind($reading),
            }),+],
        }),*]
    };
}

/// The metrics of the instance, its caches and its feeds. Every family has at least one series.
pub(super) fn families<'a>(stats: &'a Stats, health: &'a Health) -> Vec<Family<'a>> {
    let mut families = of_instance(stats, health);
    let caches = stats
        .caches()
        .map(|(name, it)| (("cache", name), of_cache(it)));
    let feeds = health.feeds().iter();
    for (label, labelled) in caches.chain(feeds.map(|it| (("feed", it.name()), of_feed(it)))) {
        for mut family in labelled {
            for series in &mut family.series {
                series.labels.insert(0, label);
            }
            match families.iter_mut().find(|it| it.name == family.name) {
                Some(known) => known.series.append(&mut family.series),
                None => families.push(family),
            }
        }
    }
    families
}

fn of_instance<'a>(stats: &Stats, health: &Health) -> Vec<Family<'a>> {
    let is = |state| f64::from(health.state() == state);
    families! {
        "cache_state" =>
            [state = "healthy"] Gauge(is(State::Healthy)),
            [state = "degraded"] Gauge(is(State::Degraded)),
            [state = "down"] Gauge(is(State::Down)),
            [state = "closed"] Gauge(is(State::Closed)),
            "1 for the instance's state with its store and feeds. In `down` the breaker is open.";
        "cache_invalidation_backlog" => Gauge(float(health.backlog() as u64)),
            "Invalidations that have yet to reach the store.";
        "cache_gaps_total" => Counter(health.gaps()),
            "Times that L1 was dropped because an invalidation may have been missed.";
        "cache_tag_invalidations_sent_total" => Counter(stats.tags().sent),
            "Tags that this instance evicted or soft-purged.";
        "cache_tag_invalidations_received_total" => Counter(stats.tags().received),
            "Invalidations of tags that came from other instances.";
        "cache_tag_invalidations_queued_total" => Counter(stats.tags().queued),
            "Invalidations of tags that were queued for later delivery to the store.";
    }
}

fn of_feed(it: &FeedHealth) -> Vec<Family<'_>> {
    families! {
        "cache_feed_leader" => Gauge(it.is_leader().into()),
            "1 on the instance that reads the log for the fleet.";
        "cache_feed_lag_seconds" => Gauge(it.lag().as_secs_f64()),
            "Every change that is older than this is known to have been invalidated.";
        "cache_feed_clears_total" => Counter(it.clears()),
            "Times that the feed cleared caches because no row told what to evict.";
        "cache_feed_errors_total" => Counter(it.errors()),
            "Errors that the feed has met on this instance.";
    }
}

fn of_cache(it: &CacheStats) -> Vec<Family<'_>> {
    families! {
        "cache_requests_total" =>
            [outcome = "hit", level = "l1"] Counter(it.l1_hits),
            [outcome = "hit", level = "l2"] Counter(it.l2_hits),
            [outcome = "miss", level = "origin"] Counter(it.misses),
            [outcome = "bypass", level = "origin"] Counter(it.bypassed),
            "Cached reads, by outcome and by the level that answered.";
        "cache_miss_causes_total" =>
            [level = "l1", cause = "first_seen"] Counter(it.l1_miss_causes.first_seen),
            [level = "l1", cause = "expired"] Counter(it.l1_miss_causes.expired),
            [level = "l1", cause = "invalidated"] Counter(it.l1_miss_causes.invalidated),
            [level = "l1", cause = "pushed_out"] Counter(it.l1_miss_causes.pushed_out),
            [level = "l2", cause = "first_seen"] Counter(it.l2_miss_causes.first_seen),
            [level = "l2", cause = "expired"] Counter(it.l2_miss_causes.expired),
            [level = "l2", cause = "invalidated"] Counter(it.l2_miss_causes.invalidated),
            [level = "l2", cause = "pushed_out"] Counter(it.l2_miss_causes.pushed_out),
            "Reads that a level could not answer, by their estimated cause.";
        "cache_audits_total" =>
            [result = "same"] Counter(it.audits_same),
            [result = "stale"] Counter(it.audits_stale),
            "Hits that were checked against the origin, by result.";
        "cache_audits_skipped_total" => Counter(it.audits_skipped),
            "Hits that were picked for the audit and gave no result.";
        "cache_negative_hits_total" => Counter(it.negative_hits),
            "Hits that said that there is no such thing.";
        "cache_filtered_hits_total" => Counter(it.filtered),
            "Negative hits that the key filter gave.";
        "cache_stale_answers_total" => Counter(it.stale),
            "Reads that were given a value past its freshness.";
        "cache_joined_waiters_total" => Counter(it.joined),
            "Misses that another caller's load answered.";
        "cache_loads_total" => Counter(it.loads),
            "Loads that began.";
        "cache_loads_in_flight" => Gauge(float(it.loads_in_flight)),
            "Loads that have begun and not ended.";
        "cache_load_duration_seconds" => Histogram(&it.load_latency),
            "How long loads took.";
        "cache_load_errors_total" => Counter(it.load_errors),
            "Loads that gave an error, timed out or panicked.";
        "cache_load_timeouts_total" => Counter(it.load_timeouts),
            "Loads that ran into load_timeout.";
        "cache_refreshes_total" => Counter(it.refreshes),
            "Loads that were to replace a value which could still be served.";
        "cache_shed_loads_total" => Counter(it.shed),
            "Loads that did not begin, because of a limit or the origin's breaker.";
        "cache_refused_fills_total" => Counter(it.refused_fills),
            "Loads that were not stored because a write overtook them.";
        "cache_unstorable_values_total" => Counter(it.unstorable),
            "Values that were too large or would not encode.";
        "cache_unreadable_entries_total" => Counter(it.unreadable),
            "L2 entries that were damaged, foreign or of another type.";
        "cache_l1_entries" => Gauge(float(it.l1_entries)),
            "Entries in L1.";
        "cache_l1_bytes" => Gauge(float(it.l1_bytes)),
            "An estimate of the memory that the values in L1 take.";
        "cache_l1_evictions_total" =>
            [cause = "size"] Counter(it.l1_evicted_for_size),
            [cause = "expired"] Counter(it.l1_expired),
            [cause = "invalidated"] Counter(it.l1_invalidated),
            "Entries that left L1, by cause.";
        "cache_invalidations_sent_total" =>
            [kind = "evict"] Counter(it.evicts),
            [kind = "purge"] Counter(it.purges),
            [kind = "clear"] Counter(it.clears),
            "Invalidations that this instance made. A put counts as an evict.";
        "cache_invalidations_received_total" => Counter(it.invalidations_received),
            "Invalidations that came from other instances.";
        "cache_invalidations_queued_total" => Counter(it.invalidations_queued),
            "Invalidations that were queued for later delivery to the store.";
        "cache_store_duration_seconds" => Histogram(&it.store_latency),
            "How long calls to the store took.";
        "cache_store_errors_total" => Counter(it.store_errors),
            "Calls to the store that failed or timed out.";
        "cache_write_behind_backlog" => Gauge(float(it.write_behind_backlog)),
            "Writes in the whole fleet that have yet to reach the origin.";
        "cache_write_behind_age_seconds" => Gauge(it.write_behind_age.as_secs_f64()),
            "The age of the oldest write that has yet to reach the origin.";
        "cache_write_behind_dead_letters" => Gauge(float(it.write_behind_dead_letters)),
            "Writes in the whole fleet that kept failing, and wait for a replay or a discard.";
        "cache_key_conflict" => Gauge(it.key_conflict.into()),
            "1 if two functions share the cache and both leave their key implicit.";
    }
}
