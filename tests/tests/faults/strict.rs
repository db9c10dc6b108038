//! `consistency = "strict"`.

use cache_core::{Consistency, Delivery, Settings};
use cache_tests::rig::{Fault, Fleet, Hearing, Instance, Op, eventually, millis, seconds, timed};
use cache_tests::run_on;
use tokio::time::sleep;

run_on! {
    [redis] a_shutdown_leaves_no_lease_for_writers_to_wait_out,
    [memory, redis] no_instance_serves_the_old_value_once_a_write_has_returned,
    [memory] hits_stay_local_and_a_write_waits_only_for_the_acknowledgement,
    [memory] an_instance_that_cannot_follow_delays_writers_only_until_its_lease_ends,
    [memory, redis] a_write_waits_only_for_leases_on_what_it_can_affect,
    [memory] a_cache_that_becomes_strict_has_no_lease_until_writers_know_of_it,
    [memory] after_the_store_has_lost_the_leases_a_writer_waits_one_out,
    [memory] a_write_that_cannot_reach_the_store_holds_only_on_its_own_instance,
}

const STRICT: &str = "consistency = 'strict'";

/// Returns once the instance serves the row from L1, and so holds a lease.
async fn cache_under_lease(instance: &Instance, id: u64) {
    let hits = instance.stats().l1_hits;
    let hit = async || instance.read(id).await > 0 && instance.stats().l1_hits > hits;
    eventually("L1 answers", hit).await;
}

async fn no_instance_serves_the_old_value_once_a_write_has_returned(fleet: Fleet) {
    let (readers, writer) = (fleet.join_all::<2>(STRICT).await, fleet.join("").await);
    for version in 2..60 {
        for reader in &readers {
            cache_under_lease(reader, 1).await;
        }
        if version % 2 == 0 {
            writer.save(1, version).await;
        } else {
            writer.update(1, version).await;
        }
        assert_eq!(
            (readers[0].read(1).await, readers[1].read(1).await),
            (version, version)
        );
    }
}

async fn hits_stay_local_and_a_write_waits_only_for_the_acknowledgement(fleet: Fleet) {
    let [reader, writer] = fleet.join_all(STRICT).await;
    sleep(seconds(3)).await;
    reader.read(1).await;
    reader.tap.take_calls();
    for _ in 0..100 {
        sleep(millis(100)).await;
        reader.read(1).await;
    }
    assert_eq!(reader.tap.take_calls(), []);

    for instance in [&reader, &writer] {
        instance.tap.fail(Fault::Slow(millis(10)));
    }
    assert_eq!(timed(writer.update(1, 2)).await.1, millis(20));
    assert_eq!(reader.tap.take_calls(), [Op::Acknowledge]);
}

async fn an_instance_that_cannot_follow_delays_writers_only_until_its_lease_ends(fleet: Fleet) {
    let writer = fleet.join("").await;
    for (id, dead) in [(1, true), (2, false)] {
        let reader = fleet.join(STRICT).await;
        sleep(seconds(3)).await;
        cache_under_lease(&reader, id).await;
        if dead {
            reader.tap.fail(Fault::Dead);
        } else {
            reader.tap.hear(Hearing::Deaf);
        }
        let (delivery, waited) = timed(writer.update(id, 2)).await;
        assert!((seconds(1)..=millis(2002)).contains(&waited), "{waited:?}");
        assert_eq!((delivery, reader.read(id).await), (Delivery::Applied, 2));

        sleep(seconds(1)).await;
        assert_eq!(timed(writer.update(id, 3)).await.1, millis(0));
        assert_eq!(reader.read(id).await, 3);
    }
}

async fn after_the_store_has_lost_the_leases_a_writer_waits_one_out(fleet: Fleet) {
    let (reader, writer) = (fleet.join(STRICT).await, fleet.join("").await);
    sleep(seconds(3)).await;
    cache_under_lease(&reader, 1).await;
    reader.tap.fail(Fault::Dead);
    fleet.flush();
    writer.update(1, 2).await;
    assert_eq!(reader.read(1).await, 2);
}

async fn a_write_that_cannot_reach_the_store_holds_only_on_its_own_instance(fleet: Fleet) {
    let [reader, writer] = fleet.join_all(STRICT).await;
    cache_under_lease(&reader, 1).await;
    writer.tap.fail(Fault::Dead);
    assert_eq!(writer.update(1, 2).await, Delivery::Queued);
    assert_eq!((writer.read(1).await, reader.read(1).await), (2, 1));
    writer.tap.heal();
    writer.recovers().await;
    assert_eq!(reader.read(1).await, 2);
}

async fn a_write_waits_only_for_leases_on_what_it_can_affect(fleet: Fleet) {
    let reader = fleet.join("[caches.rows]\nconsistency = 'strict'").await;
    let writer = fleet.join("").await;
    // This one waits out the leases that an earlier epoch may have had.
    writer.update(1, 2).await;
    cache_under_lease(&reader, 1).await;
    let _stalled = [(); 64].map(|()| reader.tap.hold_request(Op::Acknowledge));

    let unrelated = writer.caches.cache::<u64>("others");
    let mut quickest = seconds(60);
    for _ in 0..5 {
        quickest = quickest.min(timed(unrelated.evict(&1)).await.1);
    }
    assert!(quickest < seconds(1));
    assert!(timed(writer.update(1, 3)).await.1 > seconds(1));
    assert!(
        timed(writer.caches.invalidate().tag("any").into_future())
            .await
            .1
            > seconds(1)
    );
}

async fn a_cache_that_becomes_strict_has_no_lease_until_writers_know_of_it(fleet: Fleet) {
    let reader = fleet.join("[caches.others]\nconsistency = 'strict'").await;
    let writer = fleet.join("").await;
    sleep(seconds(3)).await;
    reader.read(1).await;
    reader.tap.hear(Hearing::Lagging);
    let _unsent = reader.tap.hold_request(Op::Heartbeat);
    let strict = reader
        .rows()
        .with_settings(Settings::new().consistency(Consistency::Strict));
    writer.update(1, 2).await;
    assert_eq!(strict.get(&1).await, None);
}

async fn a_shutdown_leaves_no_lease_for_writers_to_wait_out(fleet: Fleet) {
    let leases = || {
        let fields: Vec<String> = fleet.server().command(&["HKEYS", "shop:{shop}:control"]);
        fields.iter().filter(|it| it.starts_with("lease:")).count()
    };
    for _ in 0..5 {
        let holder = fleet.join("consistency = 'strict'").await;
        assert_eq!(leases(), 1);
        holder.caches.shutdown().await;
        assert_eq!(leases(), 0);
    }
    assert_eq!(fleet.logs.count("is down"), 0);
}
