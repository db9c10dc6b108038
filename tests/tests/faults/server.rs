//! The same faults on a real Redis.

use cache_core::{Delivery, State};
use cache_tests::proxy::Proxy;
use cache_tests::rig::{Fleet, Instance, Op, Tap, eventually, millis, seconds};
use cache_tests::run_on;
use tokio::time::sleep;

run_on! {
    [redis] a_killed_server_loses_no_eviction_even_if_its_snapshot_is_older,
    [redis] a_frozen_server_loses_no_eviction,
    [redis] a_slow_network_loses_no_eviction,
    [redis] a_failover_is_heeded_on_a_link_with_time_for_only_one_round_trip,
    [redis] a_half_open_connection_loses_no_eviction,
    [redis] a_read_only_server_loses_no_eviction,
    [redis] a_full_server_stores_nothing_and_still_invalidates,
    [redis] a_full_server_that_evicts_at_random_is_reported,
    [redis] an_instance_starts_without_redis_and_joins_it_later,
    [redis] a_password_that_turns_out_wrong_is_logged_once_and_shows_in_health,
    [redis] a_huge_foreign_value_is_removed_unread,
    [redis] every_way_to_lose_a_message_is_noticed,
    [redis] a_starved_runtime_neither_opens_the_breaker_nor_flushes_l1,
}

/// Nothing expires within a test, so a value that is gone was invalidated.
const LASTING: &str = "l1_ttl = '1h'\nl2_ttl = '1h'";

/// Breaks the store for `a`, writes on it, and mends the store.
async fn outage(
    mut fleet: Fleet,
    fail: impl Fn(&Fleet, &Instance),
    mend: impl Fn(&Fleet, &Instance),
) {
    fleet.set_store_timeout(seconds(1));
    let [a, b] = fleet.join_all(LASTING).await;
    a.read(1).await;
    b.read(1).await;

    fail(&fleet, &a);
    assert_eq!(a.update(1, 2).await, Delivery::Queued);
    assert_eq!((a.read(1).await, a.read(2).await, a.backlog()), (2, 1, 1));
    a.becomes(State::Down).await;

    mend(&fleet, &a);
    a.recovers().await;
    eventually("the other instance follows", async || b.read(1).await == 2).await;
    assert_ne!(fleet.in_l2(1).await, Some(1));
    let shared = async || {
        a.save(3, 7).await;
        fleet.in_l2(3).await == Some(7)
    };
    eventually("L2 is in use again", shared).await;
}

async fn a_killed_server_loses_no_eviction_even_if_its_snapshot_is_older(fleet: Fleet) {
    let kill = |fleet: &Fleet, _: &_| {
        fleet.server().snapshot();
        fleet.server().kill();
    };
    outage(fleet, kill, |fleet, _| {
        fleet.server().restart_from_snapshot();
    })
    .await;
}

async fn a_frozen_server_loses_no_eviction(fleet: Fleet) {
    outage(
        fleet,
        |it, _| it.server().freeze(),
        |it, _| it.server().thaw(),
    )
    .await;
}

async fn a_slow_network_loses_no_eviction(fleet: Fleet) {
    outage(
        fleet,
        |_, a| a.proxy().delay(seconds(3)),
        |_, a| a.proxy().heal(),
    )
    .await;
}

async fn a_failover_is_heeded_on_a_link_with_time_for_only_one_round_trip(mut fleet: Fleet) {
    fleet.set_store_timeout(seconds(1));
    let a = fleet.join(&format!("{LASTING}\ndegraded_ttl = '1h'")).await;
    a.read(1).await;
    fleet.origin.commit(1, 2);
    // In each direction.
    a.proxy().delay(millis(300));

    // Another instance records that all shards have lost their writes up to now.
    let (now, _): (u64, u64) = fleet.server().command(&["TIME"]);
    let loss = format!("{}000000,0-16383, ", now + 1);
    fleet
        .server()
        .run(&["HSET", "shop:{shop}:control", "losses", &loss]);

    // Calls that Redis answers in time keep the breaker closed.
    let keep_calling = async {
        loop {
            a.peek(99).await;
            sleep(millis(1)).await;
        }
    };
    tokio::select! {
        () = keep_calling => {}
        () = eventually("the entry is void", async || a.read(1).await == 2) => {}
    }
}

async fn a_half_open_connection_loses_no_eviction(fleet: Fleet) {
    outage(
        fleet,
        |_, a| a.proxy().black_hole(),
        |_, a| a.proxy().heal(),
    )
    .await;
}

async fn a_read_only_server_loses_no_eviction(fleet: Fleet) {
    // Its primary is a port that this test holds, and where nothing listens.
    let nowhere = cache_tests::server::Port::reserve();
    let port = nowhere.address().port().to_string();
    let demote = |fleet: &Fleet, _: &_| fleet.server().run(&["REPLICAOF", "127.0.0.1", &port]);
    outage(fleet, demote, |it, _| {
        it.server().run(&["REPLICAOF", "NO", "ONE"]);
    })
    .await;
}

async fn a_full_server_stores_nothing_and_still_invalidates(fleet: Fleet) {
    let [a, b] = fleet.join_all(LASTING).await;
    b.read(1).await;
    b.read(2).await;
    fleet.server().run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(a.update(1, 2).await, Delivery::Applied);
    a.save(2, 2).await;
    b.hears(&a).await;
    assert_eq!(
        (b.read(1).await, b.read(2).await, b.read(2).await),
        (2, 2, 2)
    );
    assert_eq!((a.state(), b.stats().l1_hits), (State::Degraded, 1));
    assert!(
        a.caches
            .health()
            .error()
            .unwrap()
            .to_string()
            .contains("out of memory")
    );
    eventually("it is logged", async || {
        fleet.logs.count("out of memory") > 0
    })
    .await;
}

async fn a_full_server_that_evicts_at_random_is_reported(fleet: Fleet) {
    let a = fleet.join("").await;
    let server = fleet.server();
    server.run(&["CONFIG", "SET", "maxmemory-policy", "allkeys-random"]);
    server.run(&["CONFIG", "SET", "maxmemory", "4mb"]);
    let (filler, mut names) = ("x".repeat(50_000), 0..);
    eventually("health and the log name the policy", async || {
        _ = server.try_command::<()>(&["SET", &format!("{:?}", names.next()), &filler]);
        let is_named = a
            .caches
            .health()
            .error()
            .is_some_and(|it| it.to_string().contains("allkeys-random"));
        is_named && a.state() == State::Degraded && fleet.logs.count("allkeys-random") > 0
    })
    .await;
}

async fn an_instance_starts_without_redis_and_joins_it_later(fleet: Fleet) {
    fleet.server().kill();
    let a = fleet.build(fleet.config(LASTING), Tap::default()).await;
    assert_eq!(
        (a.state(), a.read(1).await, a.read(1).await),
        (State::Down, 1, 1)
    );
    assert_eq!(fleet.origin.loads(), 1);
    fleet.server().restart();
    a.recovers().await;
    a.read(2).await;
    assert_eq!(fleet.in_l2(2).await, Some(1));
}

async fn a_password_that_turns_out_wrong_is_logged_once_and_shows_in_health(fleet: Fleet) {
    let a = fleet.join("").await;
    a.proxy().refuse();
    a.becomes(State::Down).await;
    fleet.server().run(&["CONFIG", "SET", "requirepass", "new"]);
    a.proxy().heal();
    let logged = || fleet.logs.count("refuses this instance");
    eventually("the refusal is logged", async || logged() > 0).await;
    let (health, attempts) = (a.caches.health(), a.proxy().accepted());
    assert!(health.error().unwrap().to_string().contains("password"));
    eventually("it tries again", async || {
        a.proxy().accepted() > attempts + 2
    })
    .await;
    assert_eq!(logged(), 1);
}

async fn a_huge_foreign_value_is_removed_unread(mut fleet: Fleet) {
    fleet.set_store_timeout(seconds(2));
    let (a, server) = (fleet.join("l1 = false").await, fleet.server());
    let length = |id| server.command::<usize>(&["STRLEN", &format!("shop:rows:{id}")]);
    for id in [1, 2] {
        server.run(&["SETRANGE", &format!("shop:rows:{id}"), "20000000", "x"]);
        // The second one stands for a value that takes longer than the timeout to arrive.
        let _late = (id == 2).then(|| a.tap.hold_request(Op::Read));
        assert_eq!(a.read(id).await, 1);
        eventually("it is removed", async || length(id) == 0).await;
        a.read(id).await;
        assert_eq!(fleet.in_l2(id).await, Some(1));
    }
}

async fn every_way_to_lose_a_message_is_noticed(fleet: Fleet) {
    let losses: [fn(&Proxy); 3] = [
        Proxy::drop_next_write,
        Proxy::black_hole_subscribers,
        Proxy::refuse,
    ];
    for (id, lose) in (1..).zip(losses) {
        // Only a gap can end this staleness.
        let [a, b] = fleet
            .join_all(&format!("{LASTING}\ndegraded_ttl = '1h'"))
            .await;
        b.read(id).await;
        lose(b.proxy());
        a.update(id, 2).await;
        if id > 1 {
            eventually("it knows that it is deaf", async || {
                b.state() != State::Healthy
            })
            .await;
            b.proxy().heal();
            b.proxy().cut_subscribers();
        }
        eventually("the gap is noticed", async || b.gaps() > 0).await;
        assert_eq!(b.read(id).await, 2);
    }
}

async fn a_starved_runtime_neither_opens_the_breaker_nor_flushes_l1(mut fleet: Fleet) {
    fleet.set_store_timeout(seconds(1));
    let [a, b] = fleet.join_all(LASTING).await;
    a.read(0).await;
    for id in 1..4 {
        let reads = a.start_reads(id, 1).await;
        let write = cache_tests::rig::start(b.update(9, id)).await;
        std::thread::sleep(seconds(2));
        futures_util::future::try_join_all(reads).await.unwrap();
        assert_eq!(write.await.unwrap(), Delivery::Applied);
    }
    assert_eq!(
        (
            a.gaps(),
            a.stats().store_errors,
            fleet.logs.count("is down")
        ),
        (0, 0, 0)
    );
}
