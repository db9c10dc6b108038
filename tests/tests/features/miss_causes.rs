//! Why reads miss.

use cache_core::{MissCauses, State};
use cache_tests::rig::{Fault, Fleet, Instance, seconds};
use cache_tests::run_on;
use tokio::time::sleep;

run_on! {
    [memory] each_level_tells_a_new_key_from_an_expired_one,
    [memory, redis] any_write_counts_as_an_invalidation,
    [memory] callers_that_join_a_load_have_its_cause,
    [memory] an_entry_that_was_put_expires_like_any_other,
    [memory] a_small_l1_is_blamed_and_l2_is_not,
    [redis] an_entry_that_redis_drops_was_pushed_out,
    [memory] an_entry_that_l2_still_has_was_not_pushed_out,
    [memory] a_tag_is_blamed_after_l1_has_freed_the_entry,
    [memory] a_value_made_from_a_bypassed_read_was_not_invalidated,
    [memory] an_outage_is_not_blamed_on_size,
    [local] the_estimate_holds_for_more_keys_than_are_remembered,
    [memory] a_level_that_is_off_has_no_misses,
}

/// First seen, expired, invalidated and pushed out, for L1 and for L2.
fn causes(on: &Instance) -> [[u64; 4]; 2] {
    let list = |it: MissCauses| [it.first_seen, it.expired, it.invalidated, it.pushed_out];
    let stats = on.stats();
    [stats.l1_miss_causes, stats.l2_miss_causes].map(list)
}

async fn each_level_tells_a_new_key_from_an_expired_one(fleet: Fleet) {
    let a = fleet.join("l1_ttl = '10s'\nl2_ttl = '1m'").await;
    a.read(7).await;
    a.read(7).await;
    assert_eq!(causes(&a), [[1, 0, 0, 0], [1, 0, 0, 0]]);
    sleep(seconds(20)).await;
    a.read(7).await;
    assert_eq!(causes(&a), [[1, 1, 0, 0], [1, 0, 0, 0]]);
    sleep(seconds(60)).await;
    a.read(7).await;
    assert_eq!(causes(&a), [[1, 2, 0, 0], [1, 1, 0, 0]]);
    let metric = r#"cache_miss_causes_total{cache="rows",level="l1",cause="expired"} 2"#;
    assert!(a.caches.prometheus_text().contains(metric));
}

async fn any_write_counts_as_an_invalidation(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    let read = async || a.rows().with_tag("shelf").get_or_load(&7, async || 1).await;
    read().await;
    for write in 1..=3 {
        match write {
            1 => b.rows().evict(&7).await,
            2 => b.caches.invalidate().tag("shelf").await,
            _ => b.rows().clear().await,
        };
        a.hears(&b).await;
        read().await;
        assert_eq!(causes(&a), [[1, 0, write, 0]; 2]);
    }
}

async fn callers_that_join_a_load_have_its_cause(fleet: Fleet) {
    let a = fleet.join("").await;
    let load = a.hold_read(7).await;
    let joined = a.start_reads(7, 3).await;
    load.finish().await;
    futures_util::future::try_join_all(joined).await.unwrap();
    assert_eq!(causes(&a), [[4, 0, 0, 0]; 2]);
}

async fn an_entry_that_was_put_expires_like_any_other(fleet: Fleet) {
    for l1 in [true, false] {
        let a = fleet.join(&format!("ttl = '1s'\nl1 = {l1}")).await;
        a.save(7, 2).await;
        sleep(seconds(2)).await;
        a.read(7).await;
        assert_eq!(causes(&a), [[0, l1.into(), 0, 0], [0, 1, 0, 0]]);
    }
}

async fn a_small_l1_is_blamed_and_l2_is_not(fleet: Fleet) {
    let a = fleet.join("l1_max_entries = 10").await;
    for id in (0..500).chain(0..500) {
        a.read(id).await;
    }
    let pushed_out = a.stats().l2_hits;
    assert!(pushed_out > 400);
    assert_eq!(causes(&a), [[500, 0, 0, pushed_out], [500, 0, 0, 0]]);
}

async fn an_entry_that_redis_drops_was_pushed_out(fleet: Fleet) {
    let a = fleet.join("l1 = false").await;
    a.read(7).await;
    let drop_entry =
        "for _, key in ipairs(redis.call('KEYS', '*rows:7')) do redis.call('DEL', key) end";
    fleet.server().run(&["EVAL", drop_entry, "0"]);
    a.read(7).await;
    assert_eq!(causes(&a), [[0; 4], [1, 0, 0, 1]]);
}

async fn an_entry_that_l2_still_has_was_not_pushed_out(fleet: Fleet) {
    let early = fleet
        .join("l1 = false\nearly_refresh = 1000\nttl = '1s'")
        .await;
    for _ in 0..20 {
        early.read(1).await;
    }
    assert!(
        matches!(causes(&early)[1], [1, 1..20, 0, 0]),
        "{:?}",
        causes(&early)
    );

    let (old, new) = (
        fleet.join("l1 = false").await,
        fleet.join("version = 1").await,
    );
    old.read(2).await;
    new.read(2).await;
    old.read(2).await;
    assert_eq!(causes(&old)[1], [1, 0, 1, 0]);

    let tagged = fleet.join("").await;
    tagged.save(3, 1).await;
    tagged
        .rows()
        .with_tag("shelf")
        .get_or_load(&3, async || 1)
        .await;
    assert_eq!(causes(&tagged), [[1, 0, 0, 0]; 2]);
}

async fn a_tag_is_blamed_after_l1_has_freed_the_entry(fleet: Fleet) {
    let a = fleet.join("").await;
    let read = async || a.rows().with_tag("shelf").get_or_load(&7, async || 1).await;
    read().await;
    a.caches.invalidate().tag("shelf").await;
    sleep(seconds(5)).await;
    assert_eq!(a.stats().l1_entries, 0);
    read().await;
    assert_eq!(causes(&a), [[1, 0, 1, 0]; 2]);
}

async fn a_value_made_from_a_bypassed_read_was_not_invalidated(fleet: Fleet) {
    let a = fleet
        .join("follow_nested = true\n[caches.inner]\nbypass = true")
        .await;
    let inner = a.caches.cache::<u64>("inner");
    for _ in 0..3 {
        a.read_then(7, inner.get_or_load(&7, async || 1)).await;
    }
    assert_eq!(causes(&a), [[3, 0, 0, 0]; 2]);
}

async fn an_outage_is_not_blamed_on_size(fleet: Fleet) {
    let a = fleet.join("").await;
    a.read(7).await;
    a.tap.fail(Fault::Dead);
    a.becomes(State::Down).await;
    sleep(seconds(6)).await;
    a.read(7).await;
    assert_eq!(causes(&a), [[1, 1, 0, 0]; 2]);
}

async fn the_estimate_holds_for_more_keys_than_are_remembered(fleet: Fleet) {
    let a = fleet.join("l1_max_entries = 10\nttl = '1m'").await;
    for pause in [0, 0, 120] {
        sleep(seconds(pause)).await;
        for id in 0..20_000 {
            a.read(id).await;
        }
    }
    let [first_seen, expired, invalidated, pushed_out] = causes(&a)[0];
    for count in [first_seen, expired, pushed_out] {
        assert!(count.abs_diff(20_000) < 1000, "{:?}", causes(&a));
    }
    assert_eq!(
        (first_seen + expired + pushed_out, invalidated),
        (a.stats().misses, 0)
    );
}

async fn a_level_that_is_off_has_no_misses(fleet: Fleet) {
    let a = fleet.join("l2 = false").await;
    a.read(7).await;
    assert_eq!(causes(&a), [[1, 0, 0, 0], [0; 4]]);
}
