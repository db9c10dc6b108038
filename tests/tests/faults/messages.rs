//! Invalidations that do not arrive.

use std::sync::atomic::{AtomicBool, Ordering};

use cache_core::{State, cache_evict, cacheable, inherit};
use cache_tests::rig::{Fault, Fleet, Hearing, Instance, Op, eventually, millis, seconds, timed};
use cache_tests::run_on;
use tokio::time::sleep;

run_on! {
    [memory] no_instance_is_stale_for_longer_than_degraded_ttl,
    [memory] a_lost_message_shows_at_the_next_one_and_poisons_flights,
    [memory] an_instance_that_is_cut_off_does_not_join_an_old_flight,
    [memory, redis] a_flush_of_the_store_drops_l1,
    [memory, redis] an_instance_that_has_not_heard_does_not_spread_its_old_value,
    [memory] nor_does_it_through_a_task_that_inherits_the_load,
}

async fn no_instance_is_stale_for_longer_than_degraded_ttl(fleet: Fleet) {
    let losses = [Hearing::MissesOneWrite, Hearing::Deaf, Hearing::Lagging];
    for (id, hearing) in (1..).zip(losses) {
        let [a, b] = fleet.join_all("degraded_ttl = '2s'").await;
        b.read(id).await;
        sleep(millis(1)).await;
        b.tap.hear(hearing);
        a.update(id, 2).await;
        assert_eq!(b.read(id).await, 1);
        sleep(seconds(2)).await;
        assert_eq!(b.read(id).await, 2, "{hearing:?}");
        assert_eq!(
            b.state() == State::Healthy,
            hearing == Hearing::MissesOneWrite
        );
    }
}

async fn a_lost_message_shows_at_the_next_one_and_poisons_flights(fleet: Fleet) {
    let [a, b] = fleet.join_all("l2 = false").await;
    let reader = b.hold_read(1).await;
    b.tap.hear(Hearing::MissesOneWrite);
    a.update(1, 2).await;
    a.update(9, 2).await;
    reader.finish().await;
    assert_eq!((b.gaps(), b.read(1).await), (1, 2));
}

async fn an_instance_that_is_cut_off_does_not_join_an_old_flight(fleet: Fleet) {
    let [a, b] = fleet.join_all("degraded_ttl = '2s'\nmax_wait = '1h'").await;
    let _slow = b.hold_read(1).await;
    sleep(millis(1)).await;
    b.tap.fail(Fault::Dead);
    a.update(1, 2).await;
    sleep(seconds(2)).await;
    assert_eq!(timed(b.read(1)).await, (2, millis(0)));
}

async fn a_flush_of_the_store_drops_l1(fleet: Fleet) {
    let a = fleet.join("l1_ttl = '5m'").await;
    a.read(1).await;
    fleet.origin.commit(1, 2);
    fleet.flush();
    eventually("the flush is noticed", async || a.read(1).await == 2).await;
    assert_eq!(a.gaps(), 1);
}

#[cacheable(cache = "can", key = id, manager = on.caches)]
async fn can(on: &Instance, id: u64) -> u64 {
    on.read(id).await
}

#[cache_evict(cache = "rows", key = id, manager = on.caches)]
#[cache_evict(cache = "can", key = id, manager = on.caches)]
async fn revoke(on: &Instance, id: u64) {
    on.origin.commit(id, 2);
}

async fn an_instance_that_has_not_heard_does_not_spread_its_old_value(mut fleet: Fleet) {
    fleet.set_store_timeout(seconds(2));
    for (id, hearing) in [(1, Hearing::Lagging), (2, Hearing::MissesOneWrite)] {
        let [writer, behind, third] = fleet.join_all("").await;
        behind.read(id).await;
        behind.tap.hear(hearing);
        revoke(&writer, id).await;
        assert_eq!((can(&behind, id).await, can(&third, id).await), (2, 2));
    }
}

#[cacheable(cache = "can", key = id, manager = on.caches)]
async fn can_by_task(on: &Instance, id: u64) -> u64 {
    tokio::spawn(inherit(on.read(id))).await.unwrap()
}

async fn nor_does_it_through_a_task_that_inherits_the_load(fleet: Fleet) {
    let [writer, behind] = fleet.join_all("").await;
    behind.read(1).await;
    behind.tap.hear(Hearing::Lagging);
    revoke(&writer, 1).await;
    assert_eq!(can_by_task(&behind, 1).await, 2);
}

#[tokio::test]
async fn no_load_begins_between_the_evicts_of_one_write() {
    let on = Fleet::local().join("l1_ttl = '5m'").await;
    let (runtime, done) = (tokio::runtime::Handle::current(), AtomicBool::new(false));
    let write = async |version| {
        on.origin.commit(1, version);
        let outer = on.caches.invalidate().key("can", &1);
        let many = (2..500).fold(outer, |all, id| all.key("rows", &id));
        many.key("rows", &1).await;
        can(&on, 1).await
    };
    let stale = std::thread::scope(|threads| {
        threads.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                runtime.block_on(can(&on, 1));
            }
        });
        let stale = threads.spawn(|| (2..200).find(|&it| runtime.block_on(write(it)) != it));
        let stale = stale.join();
        done.store(true, Ordering::Relaxed);
        stale
    });
    assert_eq!(stale.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_slow_heartbeat_keeps_l1_in_use_and_the_instance_healthy() {
    let fleet = Fleet::memory();
    let config = fleet.config("degraded_ttl = '1m'\nttl = '1h'");
    let a = fleet
        .join_with(config.heartbeat_interval(seconds(20)))
        .await;
    a.read(1).await;
    let before = a.tap.count(Op::Heartbeat);
    for _ in 0..605 {
        sleep(seconds(1)).await;
        a.read(1).await;
        assert_eq!(a.state(), State::Healthy);
    }
    assert_eq!(
        (a.tap.count(Op::Heartbeat) - before, a.stats().l1_hits),
        (30, 605)
    );
}
