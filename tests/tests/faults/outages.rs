//! A store that is dead, frozen or slow.

use std::collections::HashMap;

use cache_core::{Delivery, State};
use cache_tests::rig::{Fault, Fleet, Hearing, Instance, Op, Tap, millis, seconds, timed};
use cache_tests::run_on;
use futures_util::future::try_join_all;
use tokio::time::sleep;

run_on! {
    [memory] a_call_waits_one_timeout_at_most_and_none_once_the_breaker_is_open,
    [memory] l1_and_single_flight_protect_the_origin_in_an_outage,
    [memory] the_loads_of_an_outage_are_spread_evenly,
    [memory] outage_ttl_holds_only_while_the_store_is_down_and_not_for_a_strict_cache,
    [memory] a_release_that_fails_is_sent_again,
    [memory] a_slow_heartbeat_does_not_keep_the_breaker_open,
    [memory] writes_of_an_outage_hold_here_at_once_and_everywhere_within_two_seconds,
    [memory] nothing_that_the_backlog_covers_is_read_back_from_l2,
    [memory] a_backlog_that_overflows_clears_the_cache,
    [memory] a_backlog_that_the_store_never_takes_becomes_a_clear,
    [memory] a_store_too_slow_for_calls_still_gets_the_backlog,
    [memory] a_batch_of_any_size_waits_one_timeout,
    [memory] an_instance_starts_without_its_store_and_joins_it_later,
    [memory] each_change_of_state_is_logged_once,
    [memory] a_busy_store_neither_opens_the_breaker_nor_flushes_l1,
    [memory] shutdown_in_an_outage_says_what_is_lost,
}

const FAULTS: [Fault; 3] = [Fault::Dead, Fault::Frozen, Fault::Slow(seconds(5))];

async fn a_call_waits_one_timeout_at_most_and_none_once_the_breaker_is_open(fleet: Fleet) {
    for fault in FAULTS.into_iter().chain([Fault::SlowCalls(millis(200))]) {
        let a = fleet.join("").await;
        a.caches.clear().await;
        a.tap.fail(fault);
        let waits = [
            timed(a.read(1)).await.1,
            timed(a.save(2, 2)).await.1,
            timed(a.update(3, 2)).await.1,
        ];
        assert!(
            waits.iter().all(|&it| it <= millis(255)),
            "{fault:?}: {waits:?}"
        );
        assert!(a.stats().store_errors > 0);
    }
    for fault in FAULTS {
        let a = fleet.join("").await;
        a.tap.fail(fault);
        a.becomes(State::Down).await;
        let calls = async { (a.read(4).await, a.save(5, 2).await, a.update(6, 2).await) };
        assert_eq!(timed(calls).await, ((1, (), Delivery::Queued), millis(0)));
    }
}

async fn l1_and_single_flight_protect_the_origin_in_an_outage(fleet: Fleet) {
    let a = fleet.join("").await;
    a.tap.fail(Fault::Frozen);
    let leader = a.hold_read(1).await;
    let waiters = a.start_reads(1, 500).await;
    leader.finish().await;
    try_join_all(waiters).await.unwrap();
    for _ in 0..120 {
        sleep(millis(100)).await;
        a.read(1).await;
    }
    // One load for each `degraded_ttl`.
    assert!((3..=4).contains(&fleet.origin.loads()));
}

/// Reads 500 keys ten times a second, and gives the loads of each second.
async fn loads_by_second(fleet: &Fleet, on: &Instance, span: usize) -> Vec<usize> {
    let mut loads = Vec::new();
    for _ in 0..span {
        let before = fleet.origin.loads();
        for _ in 0..10 {
            for id in 0..500 {
                on.read(id).await;
            }
            sleep(millis(100)).await;
        }
        loads.push(fleet.origin.loads() - before);
    }
    loads
}

async fn the_loads_of_an_outage_are_spread_evenly(fleet: Fleet) {
    let a = fleet.join("ttl = '1h'").await;
    loads_by_second(&fleet, &a, 1).await;
    a.tap.fail(Fault::Dead);
    let loads = loads_by_second(&fleet, &a, 30).await;
    assert_eq!(loads[..2], [0, 0]);
    assert!(loads[2..10].iter().all(|it| *it < 400), "{loads:?}");
    assert!(
        loads[10..].iter().all(|it| (70..130).contains(it)),
        "{loads:?}"
    );
}

async fn outage_ttl_holds_only_while_the_store_is_down_and_not_for_a_strict_cache(fleet: Fleet) {
    let relaxed = "outage_ttl = '10m'\nl1_ttl = '30s'\njitter = 0";
    let a = fleet.join(relaxed).await;
    loads_by_second(&fleet, &a, 1).await;
    a.tap.fail(Fault::Dead);
    let loads = loads_by_second(&fleet, &a, 65).await;
    assert_eq!(loads.iter().sum::<usize>(), 2 * 500);

    let (deaf, writer) = (fleet.join(relaxed).await, fleet.join("").await);
    let strict = fleet
        .join(&format!("{relaxed}\nconsistency = 'strict'"))
        .await;
    assert_eq!((deaf.read(1).await, strict.read(1).await), (1, 1));
    deaf.tap.hear(Hearing::Deaf);
    strict.tap.fail(Fault::Dead);
    strict.tap.hear(Hearing::Deaf);
    writer.update(1, 2).await;
    assert_eq!(strict.read(1).await, 2);
    sleep(seconds(5)).await;
    assert_eq!(deaf.read(1).await, 2);
}

async fn a_release_that_fails_is_sent_again(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    let holder = a.hold_read(1).await;
    a.tap.fail(Fault::Dead);
    holder.finish().await;
    sleep(millis(100)).await;
    a.tap.heal();
    assert!(timed(b.read(1)).await.1 < millis(500));
}

async fn a_slow_heartbeat_does_not_keep_the_breaker_open(fleet: Fleet) {
    let config = fleet
        .config("degraded_ttl = '1m'")
        .heartbeat_interval(seconds(20));
    let a = fleet.join_with(config).await;
    a.tap.fail(Fault::Slow(seconds(1)));
    for id in 0..4 {
        a.read(id).await;
    }
    assert!(a.state() == State::Down && a.caches.health().error().is_some());
    a.tap.heal();
    assert!(timed(a.recovers()).await.1 < seconds(6));
}

async fn writes_of_an_outage_hold_here_at_once_and_everywhere_within_two_seconds(fleet: Fleet) {
    for (version, fault) in (2..).zip(FAULTS) {
        let [a, b] = fleet.join_all("").await;
        for id in [1, 2] {
            a.read(id).await;
            b.read(id).await;
        }
        a.tap.fail(fault);
        for _ in 0..3 {
            assert_eq!(a.update(1, version).await, Delivery::Queued);
        }
        a.save(2, version).await;
        assert_eq!(
            (a.read(1).await, a.read(2).await, a.backlog()),
            (version, version, 2)
        );
        sleep(seconds(30)).await;

        a.tap.heal();
        a.tap.take_calls();
        assert!(timed(a.recovers()).await.1 < seconds(2), "{fault:?}");
        assert_eq!(a.tap.take_calls(), [Op::Write]);
        for instance in [&a, &b] {
            assert_eq!(
                (instance.read(1).await, instance.read(2).await),
                (version, version)
            );
        }
    }
}

async fn nothing_that_the_backlog_covers_is_read_back_from_l2(fleet: Fleet) {
    let a = fleet.join("").await;
    a.read(1).await;
    let _stuck = [a.tap.hold_request(Op::Write), a.tap.hold_request(Op::Write)];
    assert_eq!(a.update(1, 2).await, Delivery::Queued);
    assert_eq!((fleet.in_l2(1).await, a.read(1).await), (Some(1), 2));
}

async fn a_backlog_that_overflows_clears_the_cache(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    b.read(20_000).await;
    b.caches.cache("others").put(&1, 1).await;
    a.tap.fail(Fault::Dead);
    fleet.origin.commit(20_000, 2);
    a.rows().evict_many(100_000..130_000).await;
    a.tap.heal();
    a.recovers().await;
    assert_eq!(
        b.read(20_000).await,
        1,
        "a backlog that fits clears nothing"
    );

    a.tap.fail(Fault::Dead);
    a.rows().evict_many(100_000..320_000).await;
    assert!(a.backlog() < 200_000);
    a.tap.heal();
    a.recovers().await;
    assert_eq!(
        (b.read(20_000).await, b.caches.cache("others").get(&1).await),
        (2, Some(1))
    );
}

async fn a_backlog_that_the_store_never_takes_becomes_a_clear(fleet: Fleet) {
    let [a, b] = fleet.join_all("l1_ttl = '5m'").await;
    b.read(1).await;
    b.caches.cache("others").put(&1, 1).await;
    a.tap.fail(Fault::Narrow(100));
    fleet.origin.commit(1, 2);
    assert_eq!(a.rows().evict_many(0..9000).await, Delivery::Queued);

    assert!(timed(a.recovers()).await.1 < seconds(5));
    assert_eq!(
        (b.read(1).await, b.caches.cache("others").get(&1).await),
        (2, Some(1))
    );
    assert_eq!(fleet.logs.count("becomes clears"), 1);
}

async fn a_store_too_slow_for_calls_still_gets_the_backlog(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    b.read(1).await;
    a.tap.fail(Fault::Slow(millis(400)));
    a.becomes(State::Down).await;
    assert_eq!(a.update(1, 2).await, Delivery::Queued);
    sleep(seconds(2)).await;
    assert_eq!((a.state(), a.backlog()), (State::Down, 0));
    assert_eq!(b.read(1).await, 2);
}

async fn a_batch_of_any_size_waits_one_timeout(fleet: Fleet) {
    let [reader, putter, evicter] = fleet.join_all("").await;
    for instance in [&reader, &putter, &evicter] {
        instance.tap.fail(Fault::SlowCalls(seconds(5)));
    }
    let (reads, puts, evicts) = (reader.rows(), putter.rows(), evicter.rows());
    let load = async |ids: Vec<u64>| ids.into_iter().zip(0..).collect::<HashMap<u64, u64>>();
    let waits = [
        timed(reads.get_many(0..5000, load)).await.1,
        timed(puts.put_many((0..5000).zip(0..))).await.1,
        timed(evicts.evict_many(0..5000)).await.1,
    ];
    assert!(waits.iter().all(|&it| it <= millis(255)), "{waits:?}");
    assert_eq!((putter.backlog(), evicter.backlog()), (5000, 5000));
}

async fn an_instance_starts_without_its_store_and_joins_it_later(fleet: Fleet) {
    let (other, tap) = (fleet.join("").await, Tap::default());
    other.read(1).await;
    tap.fail(Fault::Frozen);
    let a = fleet.build(fleet.config(""), tap).await;
    assert_eq!((a.state(), a.read(2).await), (State::Down, 1));
    a.update(1, 2).await;
    other.update(2, 2).await;

    a.tap.heal();
    a.recovers().await;
    assert_eq!((other.read(1).await, a.read(2).await), (2, 2));
}

async fn each_change_of_state_is_logged_once(fleet: Fleet) {
    let a = fleet.join("").await;
    a.tap.fail(Fault::Dead);
    for id in 0..300 {
        a.read(id).await;
        sleep(millis(100)).await;
    }
    a.tap.heal();
    sleep(seconds(30)).await;
    assert_eq!(
        (
            fleet.logs.count("is down"),
            fleet.logs.count("healthy again")
        ),
        (1, 1)
    );
    assert!(fleet.logs.count("is degraded") <= 1);
}

async fn a_busy_store_neither_opens_the_breaker_nor_flushes_l1(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    a.read(0).await;
    for round in 1..=40 {
        // Slow throughout, with a stall that fails a hundred calls at once.
        a.tap.fail(Fault::Slow(millis(400)));
        let mut reads = Vec::new();
        for id in 0..100 {
            reads.extend(a.start_reads(round * 100 + id, 1).await);
        }
        a.tap.fail(Fault::Slow(millis(60)));
        b.update(1, round).await;
        try_join_all(reads).await.unwrap();
        sleep(millis(200)).await;
        assert_ne!(a.state(), State::Down);
    }
    assert_eq!((a.gaps(), fleet.logs.count("is down")), (0, 0));
}

async fn shutdown_in_an_outage_says_what_is_lost(fleet: Fleet) {
    let a = fleet.join("").await;
    a.tap.fail(Fault::Frozen);
    a.update(1, 2).await;
    let (delivery, took) = timed(a.caches.shutdown()).await;
    assert!(delivery == Delivery::Dropped && took < seconds(3));
    assert_eq!(fleet.logs.count("undelivered"), 1);
}
