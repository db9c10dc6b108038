//! Counters, which must come out exact.

use cache_core::behind::ErrorKind;
use cache_tests::proxy::Proxy;
use cache_tests::server::Server;
use futures_util::future::try_join_all;

use crate::fleet::Fleet;
use crate::sink::{Table, held, pairs, start_flush};

everywhere! {
    increments_of_all_instances_add_up_to_one_update,
    a_redelivery_is_the_same_update_whatever_was_added_since,
    a_total_is_exact_at_each_step_of_a_flush,
    a_value_that_follows_a_total_is_not_stored,
    a_dead_letter_that_did_land_is_not_counted_twice,
    an_increment_earns_its_dead_letter_another_attempt,
    sums_are_exact_to_64_bits_and_refuse_to_overflow,
}

async fn increments_of_all_instances_add_up_to_one_update(fleet: Fleet) {
    let (one, two) = (fleet.join("").await, fleet.join("").await);
    let (one, two, table) = (one.counters(), two.counters(), Table::default());
    let adds = (0..100).flat_map(|_| [one.add(&'A', 3), two.add(&'A', -1)]);
    try_join_all(adds).await.unwrap();
    two.flush_to(table.adding()).unwrap();
    two.flush().await.unwrap();
    assert_eq!(table.lock().calls, [[('A', 200)]]);
}

async fn a_redelivery_is_the_same_update_whatever_was_added_since(fleet: Fleet) {
    let (counters, (sink, mut calls)) = (fleet.join("").await.counters(), held());
    counters.flush_to(sink).unwrap();
    counters.add(&'A', 5).await.unwrap();
    let flush = start_flush!(counters);
    let call = calls.next().await;
    let first = call.batch.clone();
    counters.add(&'A', 2).await.unwrap();
    call.fail();

    let again = calls.next().await;
    assert_eq!(again.batch, first);
    again.confirm();

    let later = start_flush!(counters);
    let next = calls.next().await;
    assert_eq!(pairs(&next.batch), [('A', 2)]);
    assert!(next.batch[0].sequence > first[0].sequence);
    next.confirm();
    flush.await.unwrap();
    later.await.unwrap();
}

async fn a_total_is_exact_at_each_step_of_a_flush(fleet: Fleet) {
    let (worker, (sink, mut calls)) = (fleet.join("").await.counters(), held());
    let (node, table) = (fleet.join("").await, Table::default());
    let reader = node.counters();
    worker.flush_to(sink).unwrap();
    assert_eq!(table.total(&reader, 'A').await, 0);
    worker.add(&'A', 5).await.unwrap();
    assert_eq!(table.total(&reader, 'A').await, 5);

    let flush = start_flush!(worker);
    let call = calls.next().await;
    worker.add(&'A', 2).await.unwrap();
    assert_eq!(table.total(&reader, 'A').await, 7);
    table.add(&call.batch).unwrap();
    assert_eq!(table.total(&reader, 'A').await, 7);
    assert_eq!(table.lock().loads, 1);

    // The row now has what is still pending.
    node.0.clear().await;
    assert_eq!(table.total(&reader, 'A').await, 7);
    call.confirm();
    flush.await.unwrap();
    assert_eq!(table.total(&reader, 'A').await, 7);

    let flush = start_flush!(worker);
    let call = calls.next().await;
    table.add(&call.batch).unwrap();
    call.confirm();
    flush.await.unwrap();
    assert_eq!(table.total(&reader, 'A').await, 7);
}

async fn a_value_that_follows_a_total_is_not_stored(fleet: Fleet) {
    let (node, table) = (fleet.join("").await, Table::default());
    let follows = cache_core::Settings::new().follow_nested(true);
    let (counters, outer) = (
        node.counters(),
        node.0.cache::<i64>("outer").with_settings(follows),
    );
    let read = || outer.get_or_load(&'A', || table.total(&counters, 'A'));
    assert_eq!(read().await, 0);
    counters.add(&'A', 5).await.unwrap();
    assert_eq!(read().await, 5);
}

async fn a_dead_letter_that_did_land_is_not_counted_twice(fleet: Fleet) {
    let (node, table) = (fleet.join("flush_attempts = 1").await, Table::default());
    let (counters, (sink, mut calls)) = (node.counters(), held());
    counters.flush_to(sink).unwrap();
    counters.add(&'A', 5).await.unwrap();
    let flush = start_flush!(counters);
    let call = calls.next().await;
    table.add(&call.batch).unwrap();
    counters.add(&'A', 2).await.unwrap();
    call.fail();
    flush.await.unwrap();
    assert_eq!(counters.dead_letters(9).await.unwrap().len(), 1);
    assert_eq!(table.total(&counters, 'A').await, 7);

    let heir = fleet.join("").await.counters();
    heir.flush_to(table.adding()).unwrap();
    assert_eq!(heir.replay().await.unwrap(), 1);
    heir.flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 7)]);
}

async fn an_increment_earns_its_dead_letter_another_attempt(fleet: Fleet) {
    let node = fleet
        .join("flush_attempts = 1\nflush_interval = '5ms'")
        .await;
    let (counters, table) = (node.counters(), Table::default());
    table.lock().poison.insert('A');
    counters.flush_to(table.adding()).unwrap();
    counters.add(&'A', 5).await.unwrap();
    counters.flush().await.unwrap();
    counters.add(&'A', 1).await.unwrap();
    let tried_again = async || table.lock().calls.len() == 2;
    cache_tests::rig::eventually("it is tried again", tried_again).await;
    counters.add(&'B', 1).await.unwrap();
    counters.flush().await.unwrap();
    assert_eq!(counters.dead_letters(9).await.unwrap().len(), 1);

    table.lock().poison.clear();
    counters.add(&'A', 1).await.unwrap();
    let landed = async || table.rows() == [('A', 7), ('B', 1)];
    cache_tests::rig::eventually("all of it lands", landed).await;
    assert!(counters.dead_letters(9).await.unwrap().is_empty());
}

async fn sums_are_exact_to_64_bits_and_refuse_to_overflow(fleet: Fleet) {
    let (counters, table) = (fleet.join("").await.counters(), Table::default());
    counters.add(&'A', i64::MAX - 1).await.unwrap();
    counters.add(&'B', i64::MIN).await.unwrap();
    let error = counters.add(&'A', 2).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unstorable);
    counters.flush_to(table.adding()).unwrap();
    counters.flush().await.unwrap();
    assert_eq!(table.rows(), [('A', i64::MAX - 1), ('B', i64::MIN)]);
}

#[tokio::test]
async fn a_total_does_not_dip_on_an_instance_that_missed_the_flush() {
    let (server, table) = (Server::start(), Table::default());
    let proxy = Proxy::start(&server);
    let worker = Fleet::at(server.url()).join("").await.counters();
    let reader = Fleet::at(proxy.url()).join("").await.counters();
    worker.flush_to(table.adding()).unwrap();
    worker.add(&'A', 5).await.unwrap();
    assert_eq!(table.total(&reader, 'A').await, 5);

    proxy.drop_next_write();
    worker.flush().await.unwrap();
    assert_eq!(table.total(&reader, 'A').await, 5);
    assert_eq!(proxy.dropped(), 1);
}
