//! What each level answers, and what that costs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use cache_core::{Delivery, Level, with_info};
use cache_tests::rig::{Failure, Fleet, Op};
use cache_tests::run_on;
use serde::{Deserialize, Deserializer, Serialize};

run_on! {
    [memory, redis] a_read_falls_through_l1_and_l2_to_the_origin,
    [memory, redis] an_l2_hit_is_one_round_trip_and_a_cold_miss_two,
    [redis] redis_sees_one_command_for_a_hit_and_two_for_a_miss,
    [memory, redis] absence_is_cached_and_an_error_is_not,
    [memory, redis] a_put_and_an_evict_reach_the_other_instance,
    [memory, redis] a_service_that_only_writes_evicts_without_the_type,
    [memory, redis] a_cache_without_a_level_still_tells_the_fleet,
    [memory, redis] a_level_that_is_off_holds_nothing,
    [memory, redis] equal_ids_of_two_tenants_caches_or_namespaces_stay_apart,
    [memory] an_l1_hit_shares_the_decoded_value,
    [local] l1_keeps_to_its_entries_and_its_bytes,
    [local] a_scan_displaces_the_hot_keys_only_under_lru,
}

async fn a_read_falls_through_l1_and_l2_to_the_origin(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    for (instance, level) in [
        (&a, Level::Origin),
        (&a, Level::L1),
        (&b, Level::L2),
        (&b, Level::L1),
    ] {
        let (value, info) = with_info(instance.read(7)).await;
        assert_eq!((value, info.unwrap().level()), (1, level));
    }
    let (a, b) = (a.stats(), b.stats());
    assert_eq!(
        (a.misses, a.loads, a.l1_hits, a.l2_hits, a.l1_entries),
        (1, 1, 1, 0, 1)
    );
    assert_eq!(
        (b.misses, b.loads, b.l1_hits, b.l2_hits, b.l1_entries),
        (0, 0, 1, 1, 1)
    );
    assert!((a.hit_rate() - 0.5).abs() < f64::EPSILON);
}

async fn an_l2_hit_is_one_round_trip_and_a_cold_miss_two(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    for instance in [&a, &b] {
        instance.read(0).await;
        instance.tap.take_calls();
    }
    a.read(1).await;
    assert_eq!(a.tap.take_calls(), [Op::Claim, Op::Fill]);
    b.read(1).await;
    assert_eq!(b.tap.take_calls(), [Op::Claim]);
    b.read(1).await;
    assert_eq!(b.tap.take_calls(), []);
}

async fn redis_sees_one_command_for_a_hit_and_two_for_a_miss(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    for instance in [&a, &b] {
        instance.read(0).await;
        instance.proxy().take_calls();
    }
    a.read(1).await;
    b.read(1).await;
    assert_eq!(a.proxy().take_calls().len(), 2);
    assert_eq!(b.proxy().take_calls().len(), 1);
    assert!(fleet.server().command::<i64>(&["PTTL", "shop:rows:1"]) > 0);
}

async fn absence_is_cached_and_an_error_is_not(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    assert_eq!(a.read_with(1, async { Err(Failure) }).await, Err(Failure));
    assert_eq!(a.read_with(1, async { Ok(None) }).await, Ok(None));
    for instance in [&a, &b] {
        assert_eq!(instance.read_with(1, async { Ok(Some(5)) }).await, Ok(None));
        assert_eq!(instance.stats().negative_hits, 1);
    }
    assert_eq!((a.stats().loads, a.stats().load_errors), (2, 1));
}

async fn a_put_and_an_evict_reach_the_other_instance(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    b.read(1).await;
    a.save(1, 2).await;
    b.hears(&a).await;
    assert_eq!(
        (a.read(1).await, b.read(1).await, fleet.origin.loads()),
        (2, 2, 1)
    );
    assert_eq!(a.stats().l1_hits, 1);

    assert_eq!(a.update(1, 3).await, Delivery::Applied);
    b.hears(&a).await;
    assert_eq!(
        (b.read(1).await, a.read(1).await, fleet.origin.loads()),
        (3, 3, 2)
    );
    assert_eq!(b.stats().invalidations_received, 2);
}

async fn a_service_that_only_writes_evicts_without_the_type(fleet: Fleet) {
    let [reader, writer] = fleet.join_all("").await;
    reader.read(1).await;
    writer.caches.invalidate().key("rows", &1_u8).await;
    reader.hears(&writer).await;
    assert_eq!(reader.peek(1).await, None);
}

async fn a_cache_without_a_level_still_tells_the_fleet(fleet: Fleet) {
    let full = fleet.join("").await;
    for (version, settings) in [
        (2, "l1 = false"),
        (3, "l2 = false"),
        (4, "l1 = false\nl2 = false"),
    ] {
        let partial = fleet.join(settings).await;
        full.read(1).await;
        partial.save(1, version).await;
        full.hears(&partial).await;
        assert_eq!(full.read(1).await, version, "{settings}");
    }
}

async fn a_level_that_is_off_holds_nothing(fleet: Fleet) {
    let (no_l1, no_l2) = (
        fleet.join("l1 = false").await,
        fleet.join("l2 = false").await,
    );
    for _ in 0..3 {
        no_l1.read(1).await;
        no_l2.read(2).await;
    }
    assert_eq!((no_l1.stats().l2_hits, no_l1.stats().l1_entries), (2, 0));
    assert_eq!((no_l2.stats().l1_hits, fleet.in_l2(2).await), (2, None));
}

async fn equal_ids_of_two_tenants_caches_or_namespaces_stay_apart(fleet: Fleet) {
    let shop = fleet.join("l1 = false").await;
    let blog = fleet
        .join_with(fleet.config("l1 = false").namespace("shop:rows"))
        .await;
    let places = [
        (&shop, "rows", ("acme", "7")),
        (&shop, "rows", ("other", "7")),
        (&shop, "rows", ("rows:acme", "7")),
        (&shop, "rows", ("rows", "acme:7")),
        (&shop, "rows:rows", ("acme", "7")),
        (&blog, "rows", ("acme", "7")),
    ];
    for round in 0..2 {
        for (value, (instance, cache, key)) in places.iter().enumerate() {
            let cache = instance.caches.cache::<usize>(cache);
            assert_eq!(cache.get_or_load(key, async || value + round).await, value);
        }
    }
    blog.caches.clear().await;
    assert_eq!(
        shop.caches.cache("rows").get(&("other", "7")).await,
        Some(1_usize)
    );
}

static DECODED: AtomicUsize = AtomicUsize::new(0);

#[derive(Serialize)]
struct Counted(u8);

impl<'de> Deserialize<'de> for Counted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        DECODED.fetch_add(1, SeqCst);
        u8::deserialize(deserializer).map(Self)
    }
}

async fn an_l1_hit_shares_the_decoded_value(fleet: Fleet) {
    let cache = fleet.join("").await.caches.cache::<Arc<Counted>>("counted");
    let first = cache.get_or_load(&1, async || Arc::new(Counted(1))).await;
    let decoded = DECODED.load(SeqCst);
    assert!(Arc::ptr_eq(&first, &cache.get(&1).await.unwrap()));
    assert_eq!(DECODED.load(SeqCst), decoded);
}

async fn l1_keeps_to_its_entries_and_its_bytes(fleet: Fleet) {
    for policy in ["tinylfu", "lru"] {
        let limits = format!("l1_max_entries = 100\nl1_max_bytes = 50000\nl1_policy = {policy:?}");
        let instance = fleet.join(&limits).await;
        let large = instance.caches.cache::<String>("large");
        for id in 0..1000 {
            instance.read(id).await;
            large.put(&id, "x".repeat(5000)).await;
        }
        let (small, large) = (instance.stats(), instance.stats_of("large"));
        assert_eq!(
            (small.l1_entries, small.l1_evicted_for_size),
            (100, 900),
            "{policy}"
        );
        assert!(
            (40_000..=50_000).contains(&large.l1_bytes),
            "{policy}: {large:?}"
        );
    }
}

async fn a_scan_displaces_the_hot_keys_only_under_lru(fleet: Fleet) {
    for (policy, survives) in [("tinylfu", true), ("lru", false)] {
        let instance = fleet
            .join(&format!("l1_max_entries = 100\nl1_policy = {policy:?}"))
            .await;
        for id in (0..60).cycle().take(6000).chain(1000..1300) {
            instance.read(id).await;
            _ = instance.caches.stats();
        }
        assert_eq!(instance.peek(7).await.is_some(), survives, "{policy}");
    }
}
