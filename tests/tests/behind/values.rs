//! Values on their way to the sink.

use cache_core::behind::ErrorKind;
use cache_tests::rig::{eventually, millis, seconds, timed};

use crate::fleet::Fleet;
use crate::sink::{Table, held, pairs, start_flush};

everywhere! {
    nine_writes_over_three_flushes_are_six_updates,
    a_worker_flushes_what_another_instance_wrote,
    a_write_during_a_flush_is_kept_and_no_other_worker_overtakes_with_it,
    another_instance_takes_over_from_a_dead_worker,
    a_dead_workers_late_write_loses_to_the_newer_value,
    a_batch_is_completed_after_its_flush_was_cancelled,
    a_batch_is_completed_after_its_flush_timed_out,
    a_full_backlog_refuses_new_keys_only,
    batches_keep_to_their_size_and_the_order_of_writing,
    the_fleet_shares_one_rate,
    shutdown_drains,
    the_stats_show_the_backlog_and_its_age,
}

async fn nine_writes_over_three_flushes_are_six_updates(fleet: Fleet) {
    let (node, table) = (fleet.join("").await, Table::default());
    node.values().flush_to(table.replacing()).unwrap();
    for writes in [
        &[('A', 9), ('B', 4), ('A', 8), ('A', 7)][..],
        &[('B', 3), ('A', 6), ('B', 2)],
        &[('C', 5), ('D', 1)],
    ] {
        node.set(writes).await;
        node.values().flush().await.unwrap();
    }
    let expected = [
        [('A', 7), ('B', 4)],
        [('B', 2), ('A', 6)],
        [('C', 5), ('D', 1)],
    ];
    assert_eq!(table.lock().calls, expected);
}

async fn a_worker_flushes_what_another_instance_wrote(fleet: Fleet) {
    let (writer, table) = (fleet.join("").await, Table::default());
    let worker = fleet.join("flush_interval = '10ms'").await;
    worker.values().flush_to(table.replacing()).unwrap();
    writer.set(&[('A', 1)]).await;
    writer.values().flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 1)]);
}

async fn a_write_during_a_flush_is_kept_and_no_other_worker_overtakes_with_it(fleet: Fleet) {
    let (slow, (sink, mut calls)) = (fleet.join("").await, held());
    slow.values().flush_to(sink).unwrap();
    slow.set(&[('A', 1)]).await;
    let flush = start_flush!(slow.values());
    let call = calls.next().await;

    let (other, table) = (fleet.join("flush_interval = '5ms'").await, Table::default());
    other.values().flush_to(table.replacing()).unwrap();
    other.set(&[('A', 2), ('B', 1)]).await;
    eventually("B lands", async || !table.rows().is_empty()).await;
    assert_eq!(table.rows(), [('B', 1)]);

    call.confirm();
    flush.await.unwrap();
    other.values().flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 2), ('B', 1)]);
}

async fn another_instance_takes_over_from_a_dead_worker(fleet: Fleet) {
    fleet.join("").await.set(&[('A', 1), ('B', 2)]).await;
    let dying = fleet.session().await;
    let (_, taken) = crate::contract::take(dying.pending_writes().unwrap(), seconds(1)).await;
    assert_eq!(taken, 2);
    drop(dying);

    let (heir, (sink, mut calls)) = (fleet.join("").await, held());
    heir.values().flush_to(sink).unwrap();
    let flush = start_flush!(heir.values());
    let again = calls.next().await;
    assert_eq!(pairs(&again.batch), [('A', 1), ('B', 2)]);
    again.confirm();
    flush.await.unwrap();
}

async fn a_dead_workers_late_write_loses_to_the_newer_value(fleet: Fleet) {
    let settings = "flush_interval = '5ms'\nflush_timeout = '1s'\ndrain_timeout = '1ms'";
    let (dying, (sink, mut calls)) = (fleet.join(settings).await, held());
    dying.values().flush_to(sink).unwrap();
    dying.set(&[('A', 1)]).await;
    let late = calls.next().await;
    dying.0.shutdown().await;

    let (heir, table) = (fleet.join("").await, Table::default());
    heir.values().flush_to(table.replacing()).unwrap();
    heir.set(&[('A', 2)]).await;
    heir.values().flush().await.unwrap();
    assert_eq!(table.lock().calls, [[('A', 2)]]);
    table.write(&late.batch, |_, value| value).unwrap();
    assert_eq!(table.rows(), [('A', 2)]);
}

async fn a_batch_is_completed_after_its_flush_was_cancelled(fleet: Fleet) {
    let (node, (sink, mut calls)) = (fleet.join("").await, held());
    node.values().flush_to(sink).unwrap();
    node.set(&[('A', 1)]).await;
    let flush = start_flush!(node.values());
    let call = calls.next().await;

    flush.abort();
    assert!(flush.await.unwrap_err().is_cancelled());

    call.confirm();
    // An instance without a sink only watches the backlog, so it cannot deliver the batch again.
    fleet.join("").await.values().flush().await.unwrap();
}

async fn a_batch_is_completed_after_its_flush_timed_out(fleet: Fleet) {
    let (node, (sink, mut calls)) = (fleet.join("drain_timeout = '1s'").await, held());
    let values = node.values();
    values.flush_to(sink).unwrap();
    node.set(&[('A', 1)]).await;

    let (flushed, call) = tokio::join!(values.flush(), calls.next());
    assert_eq!(flushed.unwrap_err().kind(), ErrorKind::TimedOut);

    call.confirm();
    fleet.join("").await.values().flush().await.unwrap();
}

async fn a_full_backlog_refuses_new_keys_only(fleet: Fleet) {
    let (node, table) = (fleet.join("max_backlog = 2").await, Table::default());
    node.set(&[('A', 1), ('B', 1), ('A', 2)]).await;
    let error = node.values().set(&'C', &1).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Full);
    assert_eq!(node.read('C', 0).await, 0);

    node.values().flush_to(table.replacing()).unwrap();
    node.values().flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 2), ('B', 1)]);
    node.set(&[('C', 1)]).await;
}

async fn batches_keep_to_their_size_and_the_order_of_writing(fleet: Fleet) {
    let (node, (sink, mut calls)) = (fleet.join("flush_batch = 2").await, held());
    node.values().flush_to(sink).unwrap();
    node.set(&[('C', 1), ('B', 1), ('A', 1), ('C', 2)]).await;
    let flush = start_flush!(node.values());
    for expected in [&[('C', 2), ('B', 1)][..], &[('A', 1)]] {
        let call = calls.next().await;
        assert_eq!(pairs(&call.batch), expected);
        call.confirm();
    }
    flush.await.unwrap();
}

async fn the_fleet_shares_one_rate(fleet: Fleet) {
    let (table, settings) = (Table::default(), "flush_rate = 10\nflush_batch = 2");
    let (one, two) = (fleet.join(settings).await, fleet.join(settings).await);
    let writes: Vec<_> = ('A'..='Z').map(|key| (key, 1)).collect();
    one.set(&writes).await;
    let (one, two) = (one.values(), two.values());
    one.flush_to(table.replacing()).unwrap();
    two.flush_to(table.replacing()).unwrap();

    let (flushed, took) = timed(async { tokio::try_join!(one.flush(), two.flush()) }).await;
    flushed.unwrap();
    assert_eq!(table.rows(), writes);
    // Ten were saved up. With a bucket each, they would be done in 300 ms.
    assert!(took >= millis(1590), "{took:?}");
}

async fn shutdown_drains(fleet: Fleet) {
    let (node, table) = (fleet.join("flush_batch = 1").await, Table::default());
    let values = node.values();
    values.flush_to(table.replacing()).unwrap();
    node.set(&[('A', 1), ('B', 2), ('C', 3)]).await;
    node.0.shutdown().await;
    assert_eq!(table.rows(), [('A', 1), ('B', 2), ('C', 3)]);
    let error = values.set(&'A', &4).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
}

async fn the_stats_show_the_backlog_and_its_age(fleet: Fleet) {
    let (writer, watcher) = (fleet.join("").await, fleet.join("").await);
    writer.set(&[('A', 1), ('B', 1), ('A', 2)]).await;
    let values = watcher.values();
    let aged = async || watcher.stats().write_behind_age >= millis(500);
    eventually("the backlog has aged", aged).await;
    assert_eq!(watcher.stats().write_behind_backlog, 2);

    values.flush_to(Table::default().replacing()).unwrap();
    values.flush().await.unwrap();
    let stats = watcher.stats();
    assert_eq!(stats.write_behind_backlog, 0);
    assert_eq!(stats.write_behind_age, seconds(0));
}

#[tokio::test(start_paused = true)]
async fn a_busy_key_reaches_the_origin_once_per_interval_however_many_work() {
    let (fleet, table) = (Fleet::memory(), Table::default());
    let mut nodes = Vec::new();
    for _ in 0..3 {
        let node = fleet.join("flush_interval = '1s'").await;
        node.values().flush_to(table.replacing()).unwrap();
        nodes.push(node);
        tokio::time::sleep(millis(333)).await;
    }
    for value in 0..1000 {
        nodes[0].set(&[('A', value)]).await;
        tokio::time::sleep(millis(10)).await;
    }
    let calls = table.lock().calls.len();
    assert!((9..=10).contains(&calls), "{calls}");
}

#[tokio::test(start_paused = true)]
async fn a_sink_has_the_scoped_manager_of_the_flush_that_calls_it() {
    #[cache_core::cache_evict(cache = "totals", key = id)]
    async fn store(id: u32) -> Result<(), std::convert::Infallible> {
        Ok(())
    }

    let node = Fleet::memory().join("").await;
    let (values, totals) = (node.values(), node.0.cache::<u32>("totals"));
    totals.put(&7_u32, 100).await;
    values.flush_to(|_| store(7)).unwrap();
    node.set(&[('A', 1)]).await;
    node.0.scope(values.flush()).await.unwrap();
    assert_eq!(totals.get(&7_u32).await, None);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_manager_drains_and_lets_go_of_the_sink() {
    let (node, table) = (Fleet::memory().join("").await, Table::default());
    let (sink, alive) = (table.replacing(), std::sync::Arc::new(()));
    let watch = std::sync::Arc::downgrade(&alive);
    let sink = move |batch| {
        std::hint::black_box(&alive);
        sink(batch)
    };
    node.values().flush_to(sink).unwrap();
    node.set(&[('A', 1)]).await;
    drop(node);
    eventually("the sink is gone", async || watch.strong_count() == 0).await;
    assert_eq!(table.rows(), [('A', 1)]);
}
