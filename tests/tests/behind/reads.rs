//! Reads of a value that the origin does not have yet.

use std::collections::HashMap;

use cache_core::{CacheManager, ManualClock, State, cacheable, declare_cache, transaction};
use cache_tests::proxy::Proxy;
use cache_tests::rig::{Gate, eventually, seconds};
use cache_tests::server::Server;

use crate::fleet::Fleet;
use crate::sink::{Table, held, start_flush};

everywhere! {
    a_write_replaces_what_every_instance_has_cached,
    a_pending_value_outlasts_its_entry,
    a_pending_value_is_not_audited_against_the_origin,
    every_kind_of_read_sees_a_pending_value,
    a_value_is_seen_while_the_sink_has_it_and_until_a_newer_one,
    a_load_that_began_before_a_write_is_not_stored,
    after_the_flush_the_origin_answers,
    a_reader_of_another_type_loads_and_stores_nothing,
    a_rollback_does_not_hold_a_write_back,
    a_rollback_does_not_undo_the_evicts_of_the_sink,
    a_filter_hides_no_pending_value,
    a_declared_cache_takes_an_owned_key,
}

async fn a_write_replaces_what_every_instance_has_cached(fleet: Fleet) {
    let (writer, reader) = (fleet.join("").await, fleet.join("").await);
    assert_eq!(writer.read('A', 0).await, 0);
    assert_eq!(reader.read('A', 0).await, 0);
    writer.set(&[('A', 1)]).await;
    assert_eq!(writer.read('A', 0).await, 1);
    eventually("the reader follows", async || {
        reader.read('A', 0).await == 1
    })
    .await;
    assert_eq!(writer.stats().loads + reader.stats().loads, 1);
}

async fn a_pending_value_is_not_audited_against_the_origin(fleet: Fleet) {
    let node = fleet.join("audit = 1").await;
    node.set(&[('A', 1)]).await;
    for _ in 0..2 {
        assert_eq!((node.read('A', 0).await, node.read('B', 5).await), (1, 5));
    }
    node.0.assert_fresh().await;
    assert_eq!(node.stats().audits_same, 1);
}

async fn a_pending_value_outlasts_its_entry(fleet: Fleet) {
    let clock = ManualClock::new();
    let fleet = fleet.with_clock(clock.clone());
    let node = fleet.join("").await;
    node.set(&[('A', 1)]).await;
    assert_eq!(node.read('A', 0).await, 1);
    assert_eq!(node.read('A', 0).await, 1);
    assert_eq!(node.stats().l1_hits, 1);

    clock.advance(seconds(365 * 24 * 3600));
    assert_eq!(node.read('A', 0).await, 1);
    node.0.cache::<i64>("rows").evict(&'A').await;
    assert_eq!(node.read('A', 0).await, 1);
    node.0.cache::<i64>("rows").clear().await;
    assert_eq!(node.read('A', 0).await, 1);
    node.0.clear().await;
    assert_eq!(node.read('A', 0).await, 1);
    assert_eq!((node.stats().l1_hits, node.stats().loads), (1, 0));
}

#[cacheable(cache = "rows", key = key, manager = caches)]
async fn missing_row(caches: &CacheManager, key: char) -> Option<i64> {
    None
}

async fn every_kind_of_read_sees_a_pending_value(fleet: Fleet) {
    let (writer, reader) = (fleet.join("").await, fleet.join("").await);
    writer.set(&[('A', 1), ('B', 2), ('C', 3), ('D', 4)]).await;
    let rows = reader.0.cache::<i64>("rows");

    assert_eq!(missing_row(&reader.0, 'A').await, Some(1));
    assert_eq!(rows.get(&'B').await, Some(2));
    assert_eq!(rows.get(&'Z').await, None);
    let load = |keys: Vec<char>| async move {
        assert_eq!(keys, ['Y']);
        HashMap::from([('Y', 0)])
    };
    let found = rows.get_many(['C', 'Y'], load).await;
    assert_eq!(found, HashMap::from([('C', 3), ('Y', 0)]));
    let inside = transaction(|_| reader.read('D', 0));
    assert_eq!(inside.await, 4);
}

async fn a_value_is_seen_while_the_sink_has_it_and_until_a_newer_one(fleet: Fleet) {
    let (node, (sink, mut calls)) = (fleet.join("").await, held());
    node.values().flush_to(sink).unwrap();
    node.set(&[('A', 1)]).await;
    let flush = start_flush!(node.values());
    let call = calls.next().await;
    assert_eq!(node.read('A', 0).await, 1);
    node.set(&[('A', 2)]).await;
    assert_eq!(node.read('A', 0).await, 2);
    call.confirm();
    flush.await.unwrap();
    assert_eq!(node.read('A', 1).await, 2);
}

async fn a_load_that_began_before_a_write_is_not_stored(fleet: Fleet) {
    let (writer, reader) = (fleet.join("").await, fleet.join("").await);
    let (gate, rows) = (Gate::default(), reader.0.cache::<i64>("rows"));
    let load = gate.clone().stop(async move {
        let load = || async {
            gate.pass().await;
            0
        };
        rows.get_or_load(&'A', load).await
    });
    let load = load.await;
    writer.set(&[('A', 1)]).await;
    assert_eq!(load.finish().await, 0);
    assert_eq!(reader.read('A', 0).await, 1);
    assert_eq!(writer.read('A', 0).await, 1);
}

async fn after_the_flush_the_origin_answers(fleet: Fleet) {
    let node = fleet.join("").await;
    let values = node.values();
    values.flush_to(Table::default().replacing()).unwrap();
    node.set(&[('A', 1)]).await;
    assert_eq!(node.read('A', 0).await, 1);
    values.flush().await.unwrap();
    assert_eq!(node.read('A', 7).await, 7);
}

async fn a_reader_of_another_type_loads_and_stores_nothing(fleet: Fleet) {
    let node = fleet.join("").await;
    node.set(&[('A', 1)]).await;
    let rows = node.0.cache::<String>("rows");
    for text in ["old", "still old"] {
        let load = || async { text.to_owned() };
        assert_eq!(rows.get_or_load(&'A', load).await, text);
    }
    assert_eq!(node.read('A', 0).await, 1);
}

async fn a_rollback_does_not_hold_a_write_back(fleet: Fleet) {
    let node = fleet.join("").await;
    assert_eq!(node.read('A', 0).await, 0);
    transaction(async |effects| {
        node.set(&[('A', 1)]).await;
        assert_eq!(node.read('A', 0).await, 1);
        effects.rollback();
    })
    .await;
    assert_eq!(node.read('A', 0).await, 1);
}

#[declare_cache(name = "last_seen", write_behind = true)]
const LAST_SEEN: fn(tenant: &str, id: u64) -> i64;

#[cacheable(cache = LAST_SEEN, key = (tenant, id), manager = caches)]
async fn last_seen(caches: &CacheManager, tenant: &str, id: u64) -> i64 {
    0
}

async fn a_declared_cache_takes_an_owned_key(fleet: Fleet) {
    let (writer, reader) = (fleet.join("").await, fleet.join("").await);
    let seen = writer.0.declared(LAST_SEEN).write_behind().unwrap();
    let key = ("a{c}me: ü".to_owned(), 7_u64);
    seen.set(&key, &1).await.unwrap();
    assert_eq!(last_seen(&reader.0, &key.0, 7).await, 1);
    assert_eq!(last_seen(&reader.0, &key.0, 8).await, 0);

    let (sender, mut updated) = tokio::sync::mpsc::unbounded_channel();
    let sink = move |batch| std::future::ready(sender.send(batch));
    seen.flush_to(sink).unwrap();
    seen.flush().await.unwrap();
    assert_eq!(updated.recv().await.unwrap()[0].key, key);
}

async fn a_rollback_does_not_undo_the_evicts_of_the_sink(fleet: Fleet) {
    let node = fleet.join("").await;
    let (derived, values) = (node.0.cache::<i64>("derived"), node.values());
    derived.put(&1, 1).await;
    let of_sink = derived.clone();
    let sink = move |_| {
        let derived = of_sink.clone();
        async move { Ok::<_, String>(_ = derived.evict(&1).await) }
    };
    values.flush_to(sink).unwrap();
    node.set(&[('A', 1)]).await;
    transaction(|effects| async move {
        values.flush().await.unwrap();
        effects.rollback();
    })
    .await;
    assert_eq!(derived.get(&1).await, None);
    node.0.shutdown().await;
}

async fn a_filter_hides_no_pending_value(fleet: Fleet) {
    let node = fleet.join("").await;
    node.set(&[('A', 1)]).await;
    let (rows, no_keys) = (
        node.0.cache::<i64>("rows"),
        futures_util::stream::empty::<Result<char, ()>>(),
    );
    rows.build_filter(10, no_keys).await.unwrap();
    assert_eq!(rows.get(&'A').await, Some(1));
}

#[tokio::test]
async fn what_was_loaded_without_redis_does_not_hide_a_pending_value_afterwards() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let node = Fleet::at(proxy.url()).join("l1_ttl = '5m'").await;
    node.set(&[('A', 1), ('B', 1)]).await;
    let is = async |state| {
        eventually("the state changes", async || {
            node.0.health().state() == state
        })
        .await;
    };

    proxy.refuse();
    assert_eq!(node.read('A', 0).await, 0);
    is(State::Down).await;
    assert_eq!((node.read('B', 0).await, node.read('B', 9).await), (0, 0));
    proxy.heal();
    is(State::Healthy).await;
    assert_eq!((node.read('A', 0).await, node.read('B', 0).await), (1, 1));
}
