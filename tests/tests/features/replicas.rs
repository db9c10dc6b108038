//! Row versions, hold-off and invalidations from a stream.

use cache_core::{Cache, Delivery, cache_evict, cache_put, cacheable};
use cache_tests::rig::{Fault, Fleet, Hearing, Instance, Op, eventually, millis, seconds, start};
use cache_tests::run_on;
use futures_util::{StreamExt, stream};
use tokio::time::sleep;

run_on! {
    [memory, redis] a_put_of_an_older_version_leaves_the_newer_one,
    [memory, redis] a_fill_of_an_older_version_is_refused_even_after_an_evict,
    [local, memory] without_l2_versions_are_compared_on_the_instance,
    [local, memory] a_version_is_forgotten_when_its_entry_would_have_expired,
    [memory] a_read_from_a_replica_that_is_two_seconds_behind_does_not_pin_the_old_row,
    [local, memory] a_load_after_the_hold_builds_on_no_load_from_within_it,
    [memory, redis] a_hold_binds_an_instance_that_never_heard_of_it_and_outlasts_other_writes,
    [redis] a_hold_ends_on_real_time_and_its_keys_expire,
    [memory] a_hold_that_was_made_in_an_outage_holds_here_and_is_delivered,
    [memory, redis] events_are_applied_in_batches_and_duplicates_do_no_harm,
    [memory] an_event_does_not_wait_for_the_next,
}

fn versioned(on: &Instance) -> Cache<u64> {
    on.rows().with_row_version(|version| *version)
}

#[cache_put(cache = "rows", key = id, row_version = |version| *version, manager = on.caches)]
async fn save(on: &Instance, id: u64, version: u64) -> u64 {
    version
}

#[cacheable(cache = "rows", key = id, row_version = |version| *version, manager = on.caches)]
async fn read_replica(on: &Instance, id: u64, version: u64) -> u64 {
    version
}

async fn a_put_of_an_older_version_leaves_the_newer_one(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    // The last pair differs by less than a float can tell.
    for (id, older, newer) in [(1, 9, 10), (2, 0, 1), (3, u64::MAX - 1, u64::MAX)] {
        save(&a, id, newer).await;
        save(&b, id, older).await;
        versioned(&b).put(&id, older).await;
        assert_eq!(
            (b.peek(id).await, fleet.in_l2(id).await),
            (Some(newer), Some(newer))
        );
    }
    save(&b, 1, 11).await;
    assert_eq!(fleet.in_l2(1).await, Some(11));
}

async fn a_fill_of_an_older_version_is_refused_even_after_an_evict(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    save(&a, 1, 5).await;
    a.rows().evict(&1).await;
    assert_eq!((read_replica(&b, 1, 4).await, b.peek(1).await), (4, None));
    assert_eq!(
        (read_replica(&b, 1, 5).await, fleet.in_l2(1).await),
        (5, Some(5))
    );
    assert_eq!(b.stats().refused_fills, 1);
}

async fn without_l2_versions_are_compared_on_the_instance(fleet: Fleet) {
    let a = fleet.join("l2 = false").await;
    save(&a, 1, 5).await;
    save(&a, 1, 4).await;
    assert_eq!((read_replica(&a, 1, 3).await, a.peek(1).await), (3, None));
    assert_eq!(
        (read_replica(&a, 1, 5).await, a.peek(1).await),
        (5, Some(5))
    );
}

async fn a_version_is_forgotten_when_its_entry_would_have_expired(fleet: Fleet) {
    let a = fleet.join("l2_ttl = '10s'").await;
    save(&a, 1, 5).await;
    sleep(seconds(10)).await;
    assert_eq!(
        (read_replica(&a, 1, 1).await, a.peek(1).await),
        (1, Some(1))
    );
}

#[cache_evict(cache = "rows", key = id, hold_off = "2s", manager = on.caches)]
async fn update_primary(on: &Instance, id: u64) {}

async fn a_read_from_a_replica_that_is_two_seconds_behind_does_not_pin_the_old_row(fleet: Fleet) {
    for (id, settings) in [(1, ""), (2, "l2 = false"), (3, "l1 = false")] {
        let [a, b] = fleet.join_all(settings).await;
        update_primary(&a, id).await;
        sleep(millis(500)).await;
        assert_eq!((a.read(id).await, b.read(id).await), (1, 1));
        // This one begins in time to see the old row, and ends after the hold.
        let slow = b.hold_read(id).await;
        sleep(millis(1500)).await;
        fleet.origin.commit(id, 2);
        slow.finish().await;
        assert_eq!(
            (a.read(id).await, b.read(id).await, b.peek(id).await),
            (2, 2, Some(2))
        );
    }
}

async fn a_load_after_the_hold_builds_on_no_load_from_within_it(fleet: Fleet) {
    let a = fleet.join("").await;
    update_primary(&a, 1).await;
    let slow = a.hold_read(1).await;
    sleep(seconds(2)).await;
    fleet.origin.commit(1, 2);
    let (outer, inner) = (a.caches.cache::<u64>("outer"), a.read(1));
    let built = start(async move { outer.get_or_load(&1, || inner).await }).await;
    sleep(millis(10)).await;
    assert_eq!((slow.finish().await, built.await.unwrap()), (1, 2));
}

async fn a_hold_binds_an_instance_that_never_heard_of_it_and_outlasts_other_writes(fleet: Fleet) {
    let a = fleet.join("").await;
    let evict = |id| match id {
        0 => a.caches.invalidate().key("rows", &id),
        1 => a.caches.invalidate().tag(&id),
        _ => a.caches.invalidate().all("rows"),
    };
    for id in 0..3_u64 {
        evict(id).hold_off(seconds(3600)).await;
        evict(id).hold_off(millis(1)).await;
        a.rows().with_tag(&id).put(&id, 7).await;
        assert_eq!(fleet.in_l2(id).await, Some(7));
        evict(id).await;
        evict(id).soft().await;
        a.caches.clear().await;

        let newcomer = fleet.join("").await;
        newcomer
            .rows()
            .with_tag(&id)
            .get_or_load(&id, async || 1)
            .await;
        assert_eq!(
            (newcomer.peek(id).await, fleet.in_l2(id).await),
            (None, None),
            "{id}"
        );
    }
}

async fn a_hold_ends_on_real_time_and_its_keys_expire(fleet: Fleet) {
    let a = fleet.join("").await;
    a.caches
        .invalidate()
        .key("rows", &1)
        .tag("shelf")
        .hold_off(millis(300))
        .await;
    assert!(
        fleet
            .server()
            .command::<i64>(&["PTTL", "shop:{shop}:tag:shelf"])
            > 0
    );
    let stored = async || {
        a.rows().with_tag("shelf").get_or_load(&1, async || 1).await;
        a.peek(1).await.is_some()
    };
    eventually("a fill is stored again", stored).await;
}

async fn a_hold_that_was_made_in_an_outage_holds_here_and_is_delivered(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    a.tap.fail(Fault::Dead);
    update_primary(&a, 1).await;
    a.rows().evict(&1).await;
    assert_eq!((a.read(1).await, a.peek(1).await), (1, None));
    b.tap.hear(Hearing::Deaf);
    a.tap.heal();
    a.recovers().await;
    assert_eq!((b.read(1).await, b.peek(1).await), (1, None));
}

async fn events_are_applied_in_batches_and_duplicates_do_no_harm(fleet: Fleet) {
    let [follower, b] = fleet.join_all("").await;
    b.rows().put_many((0..301).map(|id| (id, 1))).await;
    let events = stream::iter((0..300).chain(0..300));
    let batches = follower
        .caches
        .invalidate_from(events, |id, evict| evict.key("rows", id));
    let batches: Vec<_> = batches
        .map(|(ids, delivery)| (ids.len(), delivery))
        .collect()
        .await;
    assert_eq!(batches, [256, 256, 88].map(|len| (len, Delivery::Applied)));
    b.hears(&follower).await;
    assert_eq!((b.peek(299).await, b.peek(300).await), (None, Some(1)));
    assert_eq!(follower.tap.count(Op::Write), 3);
}

async fn an_event_does_not_wait_for_the_next(fleet: Fleet) {
    let a = fleet.join("").await;
    let events = stream::iter([1]).chain(stream::pending());
    let batches = a
        .caches
        .invalidate_from(events, |id, evict| evict.key("rows", id));
    assert_eq!(
        Box::pin(batches).next().await,
        Some((vec![1], Delivery::Applied))
    );
}
