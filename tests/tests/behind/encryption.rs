//! Pending writes under encryption: none can be read in the store, and none is lost to a change of keys.

use std::future::ready;

use cache_core::State;
use cache_core::behind::Update;
use cache_tests::rig::eventually;
use cache_tests::server::Server;

use crate::fleet::{Fleet, Node};
use crate::sink::Table;

const OLD: u8 = 1;
const NEW: u8 = 2;
const EAGER: &str = "flush_interval = '10ms'\nflush_attempts = 1";

everywhere!(@each memory, true,
    writes_from_before_a_rotation_or_before_encryption_are_flushed
    a_write_that_cannot_be_decrypted_waits_for_a_worker_with_its_key);
everywhere!(@each standalone, false,
    writes_from_before_a_rotation_or_before_encryption_are_flushed
    a_write_that_cannot_be_decrypted_waits_for_a_worker_with_its_key);

async fn writes_from_before_a_rotation_or_before_encryption_are_flushed(fleet: Fleet) {
    fleet.join("").await.set(&[('A', 1)]).await;
    fleet
        .with_keys(&[OLD])
        .join("")
        .await
        .set(&[('B', 2)])
        .await;
    let (node, table) = (
        fleet.with_keys(&[NEW, OLD]).join("").await,
        Table::default(),
    );
    node.set(&[('C', 3)]).await;
    for (key, value) in [('A', 1), ('B', 2), ('C', 3)] {
        assert_eq!(node.read(key, 0).await, value);
    }
    node.values().flush_to(table.replacing()).unwrap();
    node.values().flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 1), ('B', 2), ('C', 3)]);
}

async fn reports(node: &Node, cause: &str) {
    eventually(cause, async || {
        let health = node.0.health();
        health.state() == State::Degraded
            && health
                .error()
                .is_some_and(|it| it.to_string().contains(cause))
    })
    .await;
}

async fn a_write_that_cannot_be_decrypted_waits_for_a_worker_with_its_key(fleet: Fleet) {
    let cases = [
        ("rotated", &[NEW][..], "a key that this instance lacks"),
        ("clear", &[], "has no keys"),
    ];
    for (namespace, keys, cause) in cases {
        let (fleet, table) = (fleet.in_namespace(namespace), Table::default());
        let owner = fleet.with_keys(&[OLD, NEW]).join(EAGER).await;
        owner.counters().add(&'A', 5).await.unwrap();

        let other = fleet.with_keys(keys).join(EAGER).await;
        other.counters().flush_to(table.adding()).unwrap();
        reports(&other, cause).await;
        other.counters().add(&'B', 7).await.unwrap();
        eventually("later writes are flushed", async || {
            table.rows() == [('B', 7)]
        })
        .await;
        assert!(other.counters().dead_letters(9).await.unwrap().is_empty());

        owner.counters().flush_to(table.adding()).unwrap();
        owner.counters().flush().await.unwrap();
        assert_eq!(table.rows(), [('A', 5), ('B', 7)]);
        eventually("it is healthy again", async || {
            other.0.health().state() == State::Healthy
        })
        .await;
    }
}

#[tokio::test]
async fn redis_shows_neither_a_write_nor_an_error_that_quotes_it() {
    let server = Server::start();
    let fleet = Fleet::at(server.url());
    let node = fleet.with_keys(&[OLD]).join("flush_attempts = 1").await;
    let notes = node
        .0
        .cache::<String>("rows")
        .write_behind::<u64>()
        .unwrap();
    let sink = |batch: Vec<Update<u64, String>>| ready(Err(format!("bad: {}", batch[0].value)));
    notes.flush_to(sink).unwrap();
    notes.set(&7, &"password".to_owned()).await.unwrap();
    notes.flush().await.unwrap();

    let rows: Vec<Vec<u8>> = server.command(&["HVALS", "shop:{shop:rows}:behind1:rows"]);
    let rows = rows.concat().escape_ascii().to_string();
    assert!(
        rows.contains("encrypted:") && !rows.contains("password"),
        "{rows}"
    );
    let letter = notes.dead_letters(1).await.unwrap().remove(0);
    assert_eq!(
        (letter.cause(), &*letter.update().unwrap().value),
        ("bad: password", "password")
    );

    let letter = fleet
        .join("")
        .await
        .values()
        .dead_letters(1)
        .await
        .unwrap()
        .remove(0);
    assert!(letter.update().is_none() && letter.cause().contains("has no keys"));
}
