//! Reads and writes that overlap.

use cache_core::cache_put;
use cache_tests::rig::{Failure, Fleet, Gate, Hearing, Instance, Op, eventually, millis};
use cache_tests::run_on;
use tokio::time::sleep;

run_on! {
    [memory, redis] a_reader_that_pauses_across_an_update_never_restores_the_old_value,
    [memory, redis] a_late_fill_does_not_replace_a_put,
    [local, memory, redis] a_read_after_a_write_does_not_join_an_earlier_load,
    [memory, redis] an_l2_read_that_a_write_overtakes_stays_out_of_l1,
    [memory, redis] a_read_in_the_middle_of_an_evict_does_not_bring_the_old_value_back,
    [memory, redis] crossed_puts_never_leave_the_older_value,
    [local] crossed_puts_never_leave_the_older_value_in_a_lone_l1,
    [memory, redis] a_reader_does_not_wait_for_a_writer,
    [memory, redis] a_put_keyed_by_its_result_yields_to_a_write_that_crossed_it,
    [memory, redis] a_cancelled_or_failed_writer_evicts,
    [memory] a_writer_that_failed_evicts_again_for_a_commit_that_lands_late,
    [memory, redis] an_evict_that_is_cancelled_on_its_way_still_arrives,
}

async fn a_reader_that_pauses_across_an_update_never_restores_the_old_value(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    // Only the claim stands in its way.
    a.tap.hear(Hearing::Lagging);
    let reader = a.hold_read(1).await;
    b.update(1, 2).await;
    assert_eq!(reader.finish().await, 1);
    assert_eq!((fleet.in_l2(1).await, a.stats().refused_fills), (None, 1));
    assert_eq!((a.read(1).await, b.read(1).await), (2, 2));
}

async fn a_late_fill_does_not_replace_a_put(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    let reader = a.hold_read(1).await;
    b.save(1, 2).await;
    reader.finish().await;
    assert_eq!((fleet.in_l2(1).await, a.read(1).await), (Some(2), 2));
}

async fn a_read_after_a_write_does_not_join_an_earlier_load(fleet: Fleet) {
    let a = fleet.join("max_wait = '1h'").await;
    let earlier = a.hold_read(1).await;
    let joined = a.start_reads(1, 1).await.remove(0);
    a.update(1, 2).await;
    assert_eq!(a.read(1).await, 2);
    assert_eq!((earlier.finish().await, joined.await.unwrap()), (1, 1));
    assert_eq!(a.read(1).await, 2);
}

async fn an_l2_read_that_a_write_overtakes_stays_out_of_l1(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    b.read(1).await;
    let reader = a.tap.hold_reply(Op::Read).stop(a.read(1)).await;
    b.update(1, 2).await;
    a.hears(&b).await;
    assert_eq!(reader.finish().await, 1);
    assert_eq!(a.read(1).await, 2);
}

async fn a_read_in_the_middle_of_an_evict_does_not_bring_the_old_value_back(fleet: Fleet) {
    let a = fleet.join("").await;
    a.read(1).await;
    a.tap.hear(Hearing::Lagging);
    let evict = a.tap.hold_request(Op::Write).stop(a.update(1, 2)).await;
    assert_eq!(a.read(1).await, 1);
    evict.finish().await;
    assert_eq!(a.read(1).await, 2);
}

async fn crossed_puts_never_leave_the_older_value(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    for (id, second, older_ends_last) in
        [(1, &a, true), (2, &a, false), (3, &b, true), (4, &b, false)]
    {
        let older = a.hold_save(id, 2).await;
        let newer = second.hold_save(id, 3).await;
        let endings = if older_ends_last {
            [newer, older]
        } else {
            [older, newer]
        };
        for put in endings {
            put.finish().await;
        }
        assert_ne!(fleet.in_l2(id).await, Some(2));
        b.hears(&a).await;
        assert_eq!((a.read(id).await, b.read(id).await), (3, 3));
    }
}

async fn crossed_puts_never_leave_the_older_value_in_a_lone_l1(fleet: Fleet) {
    let a = fleet.join("").await;
    let older = a.hold_save(1, 2).await;
    a.save(1, 3).await;
    older.finish().await;
    assert_eq!(a.read(1).await, 3);
}

async fn a_reader_does_not_wait_for_a_writer(fleet: Fleet) {
    let [a, b] = fleet.join_all("max_wait = '1h'").await;
    let writer = a.hold_save(1, 2).await;
    assert_eq!(b.read(1).await, 2);
    writer.finish().await;
    assert_eq!(fleet.in_l2(1).await, Some(2));
}

#[cache_put(cache = "rows", key = |version| version / 100, manager = on.caches)]
async fn create(on: Instance, version: u64, gate: Gate) -> u64 {
    on.origin.commit(version / 100, version);
    gate.pass().await;
    version
}

async fn a_put_keyed_by_its_result_yields_to_a_write_that_crossed_it(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    for (id, crossed) in [(1, false), (2, true)] {
        let gate = Gate::default();
        let put = gate.clone().stop(create(a.clone(), 100 * id, gate)).await;
        b.update(if crossed { id } else { 9 }, 999).await;
        put.finish().await;
        assert_eq!(fleet.in_l2(id).await, (!crossed).then_some(100 * id));
    }
}

async fn a_cancelled_or_failed_writer_evicts(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    for id in [1, 2] {
        a.read(id).await;
        b.read(id).await;
    }
    a.hold_save(1, 2).await.cancel().await;
    assert_eq!(a.read(1).await, 2);
    fleet.origin.commit(2, 2);
    assert_eq!(a.put_with(2, async { Err(Failure) }).await, Err(Failure));
    assert_eq!(a.read(2).await, 2);
    eventually("both reach the fleet", async || {
        b.read(1).await + b.read(2).await == 4
    })
    .await;
}

async fn a_writer_that_failed_evicts_again_for_a_commit_that_lands_late(fleet: Fleet) {
    let [a, b] = fleet.join_all("ttl = '1h'").await;
    for (id, late) in (1..).zip([500, 3000, 20_000, 60_000].map(millis)) {
        a.evict_with(id, async { Err(Failure) }).await.unwrap_err();
        sleep(late).await;
        assert_eq!((a.read(id).await, b.read(id).await), (1, 1));
        fleet.origin.commit(id, 2);
        sleep(late + millis(50)).await;
        assert_eq!(
            (a.read(id).await, b.read(id).await),
            (2, 2),
            "{late:?} late"
        );
    }
}

async fn an_evict_that_is_cancelled_on_its_way_still_arrives(fleet: Fleet) {
    let a = fleet.join("").await;
    a.read(1).await;
    a.tap
        .hold_request(Op::Write)
        .stop(a.update(1, 2))
        .await
        .cancel()
        .await;
    assert_eq!(a.read(1).await, 2);
    a.recovers().await;
    assert_ne!(fleet.in_l2(1).await, Some(1));
}
