//! The Bloom filter of keys that exist.

use cache_tests::rig::{Failure, Fleet, Hearing, Instance, millis, seconds};
use cache_tests::run_on;
use futures_util::{StreamExt, stream};
use tokio::time::sleep;

run_on! {
    [memory, redis] an_id_that_cannot_exist_touches_neither_the_store_nor_the_origin,
    [memory, redis] a_key_that_any_instance_creates_is_not_hidden_even_during_the_build,
    [memory] the_filter_is_bypassed_while_a_feed_is_behind,
    [memory] after_a_gap_the_filter_is_bypassed_until_it_is_rebuilt,
}

async fn build(on: &Instance) {
    let keys = stream::iter(0..100_u64).map(Ok::<_, Failure>);
    on.rows().build_filter(100_000, keys).await.unwrap();
}

async fn find(on: &Instance, id: u64) -> Option<u64> {
    on.read_with(id, async { Ok(Some(on.origin.load(id))) })
        .await
        .unwrap()
}

async fn an_id_that_cannot_exist_touches_neither_the_store_nor_the_origin(fleet: Fleet) {
    let a = fleet.join("").await;
    build(&a).await;
    for id in 100..1100 {
        assert_eq!(find(&a, id).await, None);
    }
    assert_eq!(
        (a.tap.take_calls(), fleet.origin.loads(), a.stats().filtered),
        (vec![], 0, 1000)
    );
    assert_eq!(find(&a, 99).await, Some(1));
}

async fn a_key_that_any_instance_creates_is_not_hidden_even_during_the_build(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    let keys = stream::once(async {
        b.update(500, 5).await;
        a.hears(&b).await;
        Ok::<u64, Failure>(0)
    });
    a.rows().build_filter(100_000, keys).await.unwrap();
    b.save(501, 5).await;
    a.update(502, 5).await;
    a.hears(&b).await;
    for id in 500..=502 {
        assert_eq!(find(&a, id).await, Some(5));
    }
    assert_eq!(find(&a, 503).await, None);
}

async fn after_a_gap_the_filter_is_bypassed_until_it_is_rebuilt(fleet: Fleet) {
    for hearing in [Hearing::MissesOneWrite, Hearing::Deaf] {
        let [a, b] = fleet.join_all("").await;
        build(&a).await;
        sleep(millis(1)).await;
        a.tap.hear(hearing);
        b.update(500, 5).await;
        sleep(seconds(5)).await;
        assert_eq!(find(&a, 500).await, Some(5));
        a.tap.heal();
        sleep(seconds(1)).await;
        assert!(!a.rows().has_filter());
        build(&a).await;
        assert_eq!(find(&a, 600).await, None);
    }
}

async fn the_filter_is_bypassed_while_a_feed_is_behind(fleet: Fleet) {
    let a = fleet.join("").await;
    let feed = a.caches.register_feed("feed");
    feed.set_complete_until(std::time::Instant::now());
    build(&a).await;
    assert_eq!(find(&a, 100).await, None);
    sleep(seconds(5)).await;
    assert_eq!(find(&a, 100).await, Some(1));
}
