//! A cache is trusted only while its feeds are caught up.

use std::time::Instant;

use cache_core::{FeedReporter, State};
use cache_tests::rig::{Failure, Fleet, Instance, Logs, millis, seconds};
use cache_tests::run_on;
use futures_util::future::try_join_all;
use tokio::time::sleep;

run_on! {
    [memory] a_feed_that_is_behind_bounds_both_levels_and_spreads_the_loads,
    [memory] an_instance_whose_feed_has_never_caught_up_takes_no_old_entry_from_l2,
    [memory] outage_ttl_and_stale_if_error_hold_while_a_feed_is_behind,
    [memory] ages_do_not_add_up_in_values_that_are_made_from_others,
    [local] a_thread_remembers_no_hit_for_longer_than_the_feed_vouches,
    [memory] callers_share_a_slow_load_while_a_feed_is_behind,
    [memory] a_dropped_feed_stays_behind_until_it_is_replaced_or_unregistered,
}

const LONG: &str = "ttl = '1h'\nl1_ttl = '1h'";

fn caught_up(on: &Instance) -> FeedReporter {
    let feed = on.caches.register_feed("feed");
    feed.set_complete_until(Instant::now());
    feed
}

async fn a_feed_that_is_behind_bounds_both_levels_and_spreads_the_loads(fleet: Fleet) {
    let instances: [Instance; 2] = fleet.join_all(LONG).await;
    let feeds = instances.each_ref().map(caught_up);
    // Row `id` has version `n` from second `n` on.
    let (mut loads, stuck_from) = (Vec::new(), 10);
    for second in 1..40 {
        let before = fleet.origin.loads();
        for id in (0..200).filter(|_| second >= stuck_from) {
            fleet.origin.commit(id, second);
        }
        for _ in 0..10 {
            for feed in feeds.iter().filter(|_| second < stuck_from) {
                feed.set_complete_until(Instant::now());
            }
            for (on, id) in instances
                .iter()
                .flat_map(|on| (0..200).map(move |id| (on, id)))
            {
                let version = on.read(id).await.max(stuck_from - 1);
                assert!(version + 5 >= second, "{version} in second {second}");
            }
            sleep(millis(100)).await;
        }
        loads.push(fleet.origin.loads() - before);
    }
    assert_eq!(loads[1..11], [0; 10]);
    assert!(
        loads[20..].iter().all(|it| (20..60).contains(it)),
        "{loads:?}"
    );
    let health = instances[0].caches.health();
    assert_eq!(health.state(), State::Degraded);
    assert!(
        health
            .error()
            .unwrap()
            .to_string()
            .contains("feed is behind")
    );

    feeds[0].set_complete_until(Instant::now());
    assert_eq!(instances[0].state(), State::Healthy);
}

async fn an_instance_whose_feed_has_never_caught_up_takes_no_old_entry_from_l2(fleet: Fleet) {
    fleet.join(LONG).await.read(1).await;
    fleet.origin.commit(1, 2);
    sleep(seconds(6)).await;
    let new = fleet.join(LONG).await;
    let _feed = new.caches.register_feed("feed");
    assert_eq!((new.read(1).await, new.state()), (2, State::Degraded));
}

async fn outage_ttl_and_stale_if_error_hold_while_a_feed_is_behind(fleet: Fleet) {
    let relaxed = fleet.join(&format!("{LONG}\noutage_ttl = '2m'")).await;
    let careful = fleet.join(&format!("{LONG}\nstale_if_error = '1m'")).await;
    let _feeds = [&relaxed, &careful].map(caught_up);
    for id in 1..=2 {
        assert_eq!((relaxed.read(id).await, careful.read(id).await), (1, 1));
        fleet.origin.commit(id, 2);
    }
    sleep(seconds(30)).await;
    let failing = async || careful.read_with(1, async { Err(Failure) }).await;
    assert_eq!((relaxed.read(1).await, failing().await), (1, Ok(Some(1))));
    assert_eq!(careful.read(2).await, 2);
    sleep(seconds(90)).await;
    assert_eq!((failing().await, relaxed.read(1).await), (Err(Failure), 2));
}

async fn ages_do_not_add_up_in_values_that_are_made_from_others(fleet: Fleet) {
    let a = fleet.join(LONG).await;
    let _feed = caught_up(&a);
    for tenth in 1..300 {
        for id in 0..30 {
            fleet.origin.commit(id, tenth);
            let middle = || a.read_with(100 + id, async { Ok(Some(a.read(id).await)) });
            let outer = a.read_with(200 + id, async { middle().await }).await;
            for version in [outer, middle().await] {
                assert!(version.unwrap().unwrap() + 50 >= tenth);
            }
        }
        sleep(millis(100)).await;
    }
}

async fn a_thread_remembers_no_hit_for_longer_than_the_feed_vouches(fleet: Fleet) {
    let a = fleet.join(LONG).await;
    let _feed = caught_up(&a);
    a.read(1).await;
    fleet.origin.commit(1, 2);
    sleep(seconds(2)).await;
    for _ in 0..10 {
        assert_eq!(a.read(1).await, 1);
    }
    sleep(millis(3100)).await;
    assert_eq!(a.read(1).await, 2);
}

async fn callers_share_a_slow_load_while_a_feed_is_behind(fleet: Fleet) {
    let a = fleet.join(&format!("{LONG}\nmax_wait = '1m'")).await;
    let _feed = caught_up(&a);
    sleep(seconds(60)).await;
    let leader = a.hold_read(1).await;
    let waiters = a.start_reads(1, 20).await;
    sleep(seconds(20)).await;
    leader.finish().await;
    try_join_all(waiters).await.unwrap();
    assert_eq!(fleet.origin.loads(), 1);
}

async fn a_dropped_feed_stays_behind_until_it_is_replaced_or_unregistered(fleet: Fleet) {
    let (logs, a) = (Logs::capture(), fleet.join(LONG).await);
    drop(caught_up(&a));
    a.read(1).await;
    fleet.origin.commit(1, 2);
    sleep(seconds(5)).await;
    assert_eq!((a.read(1).await, a.state()), (2, State::Degraded));
    let error = a.caches.health().error().unwrap().to_string();
    assert!(error.contains("its handle was dropped"), "{error}");
    assert_eq!(logs.count("its handle was dropped"), 1);

    let feed = caught_up(&a);
    assert_eq!(a.state(), State::Healthy);
    feed.unregister();
    fleet.origin.commit(1, 3);
    sleep(seconds(60)).await;
    assert_eq!((a.read(1).await, a.state()), (2, State::Healthy));
}
