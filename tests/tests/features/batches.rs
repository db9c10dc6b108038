//! Many keys at once.

use std::collections::HashMap;

use cache_tests::rig::{Failure, Fleet, Instance, Op, millis, seconds, start, timed};
use cache_tests::run_on;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::time::sleep;

run_on! {
    [memory, redis] the_loader_gets_the_missing_keys_once_and_absent_ones_are_cached,
    [local, memory, redis] a_batch_shares_flights_with_single_calls,
    [memory, redis] overlapping_batches_neither_deadlock_nor_load_a_key_twice,
    [memory] round_trips_do_not_grow_with_the_keys,
    [memory, redis] puts_and_evicts_of_many_reach_the_fleet_in_few_messages,
    [memory] a_cancelled_evict_of_many_still_evicts_them_all,
    [local, memory, redis] a_batch_that_fails_stores_nothing_and_a_write_overtakes_only_its_key,
}

/// Rows from 1,000 on do not exist.
fn rows_of(on: &Instance, ids: &[u64]) -> HashMap<u64, u64> {
    let existing = ids.iter().filter(|&&id| id < 1000);
    existing.map(|&id| (id, on.origin.load(id))).collect()
}

async fn the_loader_gets_the_missing_keys_once_and_absent_ones_are_cached(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    a.read(1).await;
    b.read(2).await;
    let asked = Mutex::new(Vec::new());
    for on in [&a, &b] {
        let load = async |ids: Vec<u64>| {
            asked.lock().push(ids.clone());
            rows_of(on, &ids)
        };
        let found = on.rows().get_many([1, 2, 3, 3, 1000], load).await;
        assert_eq!(found, [(1, 1), (2, 1), (3, 1)].into());
    }
    assert_eq!(*asked.lock(), [[3, 1000]]);
    assert_eq!(b.read_with(1000, async { Err(Failure) }).await, Ok(None));
}

async fn a_batch_shares_flights_with_single_calls(fleet: Fleet) {
    let a = fleet.join("max_wait = '1h'").await;
    let (single, on) = (a.hold_read(2).await, a.clone());
    let batch = async move {
        on.rows()
            .get_many([1, 2, 3], async |ids| rows_of(&on, &ids))
            .await
    };
    let batch = start(batch).await;
    let joiner = a.start_reads(1, 1).await;
    single.finish().await;
    assert_eq!(batch.await.unwrap().len(), 3);
    try_join_all(joiner).await.unwrap();
    assert_eq!(fleet.origin.loads(), 3);
}

async fn overlapping_batches_neither_deadlock_nor_load_a_key_twice(fleet: Fleet) {
    let instances = fleet.join_all::<3>("max_wait = '1h'").await;
    let mut random = fastrand::Rng::with_seed(1);
    let batch = |on: &Instance| {
        let (on, mut ids) = (on.clone(), (0..60).collect::<Vec<_>>());
        random.shuffle(&mut ids);
        ids.truncate(40);
        tokio::spawn(async move {
            let load = async |ids: Vec<u64>| {
                sleep(millis(5)).await;
                rows_of(&on, &ids)
            };
            on.rows().get_many(ids, load).await.len()
        })
    };
    let found = try_join_all(instances.iter().cycle().take(24).map(batch)).await;
    assert_eq!((found.unwrap(), fleet.origin.loads()), (vec![40; 24], 60));
}

async fn round_trips_do_not_grow_with_the_keys(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    for on in [&a, &b] {
        on.read(0).await;
        on.tap.fail(cache_tests::rig::Fault::SlowCalls(millis(10)));
    }
    for ids in [1..3, 3..1000] {
        let get = async |on: &Instance| {
            on.rows()
                .get_many(ids.clone(), async |ids| rows_of(on, &ids))
                .await
        };
        assert_eq!(
            (timed(get(&a)).await.1, timed(get(&b)).await.1),
            (millis(20), millis(10))
        );
        assert_eq!(
            timed(a.rows().put_many(ids.clone().map(|id| (id, 2))))
                .await
                .1,
            millis(10)
        );
        assert_eq!(timed(a.rows().evict_many(ids.clone())).await.1, millis(10));
    }
}

async fn puts_and_evicts_of_many_reach_the_fleet_in_few_messages(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    a.rows().put_many((0..2500).map(|id| (id, 7))).await;
    assert_eq!((b.peek(0).await, b.peek(2499).await), (Some(7), Some(7)));
    a.rows().evict_many(1..2500).await;
    b.hears(&a).await;
    assert_eq!((b.peek(0).await, b.peek(2499).await), (Some(7), None));
    assert_eq!(a.tap.count(Op::Write), 6);
}

async fn a_cancelled_evict_of_many_still_evicts_them_all(fleet: Fleet) {
    let a = fleet.join("").await;
    a.read(2499).await;
    let rows = a.rows();
    let evict = async move { rows.evict_many(0..2500).await };
    a.tap
        .hold_request(Op::Write)
        .stop(evict)
        .await
        .cancel()
        .await;
    assert_eq!(a.peek(2499).await, None);
    sleep(seconds(1)).await;
    assert_eq!(fleet.in_l2(2499).await, None);
}

async fn a_batch_that_fails_stores_nothing_and_a_write_overtakes_only_its_key(fleet: Fleet) {
    let a = fleet.join("").await;
    let failed = a
        .rows()
        .get_many([1, 2], async |_| Err::<HashMap<u64, u64>, _>(Failure))
        .await;
    assert_eq!(failed, Err(Failure));
    let load = async |ids: Vec<u64>| {
        let rows = rows_of(&a, &ids);
        tokio::spawn(a.update(1, 2)).await.unwrap();
        rows
    };
    assert_eq!(a.rows().get_many([1, 2], load).await.len(), 2);
    assert_eq!((a.peek(1).await, a.peek(2).await), (None, Some(1)));
}
