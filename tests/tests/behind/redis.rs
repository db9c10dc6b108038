//! A Redis that is down, full, restarted, failed over or badly set up.

use cache_core::behind::ErrorKind;
use cache_core::{CacheManager, Config};
use cache_redis::RedisStore;
use cache_tests::cluster::Cluster;
use cache_tests::rig::{Logs, eventually};
use cache_tests::server::Server;

use crate::fleet::{Fleet, Node};
use crate::sink::Table;

const RISK: &str = "pending writes can be lost";

async fn drains_in_the_end(node: &Node) {
    eventually("a flush works", async || {
        node.values().flush().await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn start_up_warns_of_eviction_and_of_no_persistence() {
    for (config, warnings) in [
        (
            "maxmemory 1gb\nmaxmemory-policy allkeys-lru\nappendonly yes",
            &["new ones are refused"][..],
        ),
        ("maxmemory-policy volatile-lru", &["appendonly yes"]),
        ("appendonly yes", &[]),
    ] {
        let (server, logs) = (Server::with_config(config), Logs::capture());
        server.run(&["ZADD", "shop:{shop:rows}:behind1:backlog", "1", "rows:A"]);
        let node = Fleet::at(server.url()).join("").await;
        let _values = node.values();
        eventually("it has looked", async || {
            node.stats().write_behind_backlog > 0
        })
        .await;
        assert_eq!(logs.count(RISK), warnings.len(), "{config}");
        assert!(warnings.iter().all(|warning| logs.count(warning) == 1));
    }
}

#[tokio::test]
async fn a_write_fails_while_redis_is_down_and_an_append_only_file_keeps_the_earlier_ones() {
    let server = Server::with_config("appendonly yes\nappendfsync always");
    let (node, table) = (Fleet::at(server.url()).join("").await, Table::default());
    node.set(&[('A', 1)]).await;
    server.kill();
    eventually("the outage is known", async || {
        node.values().set(&'B', &1).await.unwrap_err().kind() == ErrorKind::Unavailable
    })
    .await;
    node.counters().add(&'C', 1).await.unwrap_err();
    assert_eq!(node.read('B', 0).await, 0);

    server.restart_from_snapshot();
    node.values().flush_to(table.replacing()).unwrap();
    drains_in_the_end(&node).await;
    assert_eq!(table.rows(), [('A', 1)]);
}

#[tokio::test]
async fn a_write_that_gets_no_answer_is_uncertain() {
    let server = Server::start();
    let config = "namespace = 'shop'\nstore_timeout = '500ms'\ndefaults.write_behind = true";
    let caches = CacheManager::builder()
        .config(Config::from_toml(config).unwrap())
        .store(RedisStore::new(server.url()).unwrap());
    let values = Node(caches.build().await.unwrap()).values();
    eventually("it is up", async || values.set(&'A', &1).await.is_ok()).await;
    server.freeze();
    let error = values.set(&'A', &2).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Uncertain);
}

#[tokio::test]
async fn a_full_server_refuses_writes_and_still_flushes() {
    let server = Server::start();
    let node = Fleet::at(server.url()).join("flush_attempts = 2").await;
    node.set(&[('A', 1), ('B', 1)]).await;
    server.run(&["CONFIG", "SET", "maxmemory", "1"]);
    let (set, add) = (node.values(), node.counters());
    for result in [set.set(&'A', &2).await, add.add(&'C', 1).await] {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.to_string().contains("out of memory"), "{error}");
    }
    assert_eq!(node.read('A', 0).await, 1);

    let table = Table::default();
    table.lock().poison.insert('B');
    set.flush_to(table.replacing()).unwrap();
    set.flush().await.unwrap();
    table.lock().poison.clear();
    assert_eq!(set.replay().await.unwrap(), 1);
    set.flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 1), ('B', 1)]);
}

#[tokio::test]
async fn sequences_go_on_rising_after_redis_has_lost_everything() {
    let (server, table) = (Server::start(), Table::default());
    let node = Fleet::at(server.url()).join("").await;
    node.values().flush_to(table.replacing()).unwrap();
    node.set(&[('A', 1), ('A', 2)]).await;
    node.values().flush().await.unwrap();
    server.run(&["FLUSHALL"]);
    node.set(&[('A', 3)]).await;
    node.values().flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 3)]);
}

#[tokio::test]
async fn rows_that_redis_has_evicted_block_nothing() {
    let (server, table) = (Server::start(), Table::default());
    let node = Fleet::at(server.url()).join("").await;
    node.set(&[('A', 1)]).await;
    server.run(&["DEL", "shop:{shop:rows}:behind1:rows"]);
    node.set(&[('B', 1)]).await;
    node.values().flush_to(table.replacing()).unwrap();
    node.values().flush().await.unwrap();
    assert_eq!(table.rows(), [('B', 1)]);
}

#[tokio::test]
async fn increments_that_come_back_from_a_snapshot_are_not_counted_twice() {
    let (server, table) = (Server::start(), Table::default());
    let counters = Fleet::at(server.url()).join("").await.counters();
    counters.flush_to(table.adding()).unwrap();
    counters.add(&'A', 5).await.unwrap();
    server.snapshot();
    counters.flush().await.unwrap();
    server.kill();
    eventually("the outage is known", async || {
        counters.flush().await.is_err()
    })
    .await;

    server.restart_from_snapshot();
    eventually("it writes", async || counters.add(&'B', 0).await.is_ok()).await;
    counters.add(&'A', 1).await.unwrap();
    assert_eq!(table.total(&counters, 'A').await, 6);
    counters.flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 6), ('B', 0)]);
}

#[tokio::test]
async fn a_key_that_comes_back_with_two_sums_takes_no_third_until_they_are_flushed() {
    let (server, table) = (Server::start(), Table::default());
    let fleet = Fleet::at(server.url());
    let first = fleet.join("flush_attempts = 1").await;
    let counters = first.counters();
    table.lock().poison.insert('A');
    counters.flush_to(table.adding()).unwrap();
    counters.add(&'A', 100).await.unwrap();
    counters.flush().await.unwrap();
    counters.add(&'A', 10).await.unwrap();
    server.snapshot();
    table.lock().poison.clear();
    counters.replay().await.unwrap();
    counters.flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 110)]);

    first.0.shutdown().await;
    server.restart_from_snapshot();
    let counters = fleet.join("").await.counters();
    let error = counters.add(&'A', 1).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().contains("flushed first"), "{error}");

    counters.flush_to(table.adding()).unwrap();
    counters.replay().await.unwrap();
    counters.flush().await.unwrap();
    counters.add(&'A', 1).await.unwrap();
    counters.flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 111)]);
}

#[tokio::test]
async fn pending_writes_move_with_their_slot() {
    let (cluster, table) = (Cluster::start(), Table::default());
    let node = Fleet::at(cluster.url()).join("").await;
    node.set(&[('A', 1)]).await;
    let slot = cluster.slot("{shop:rows}");
    cluster.move_slot(slot, (cluster.owner(slot).unwrap() + 1) % 3);

    eventually("it writes", async || {
        node.values().set(&'B', &1).await.is_ok()
    })
    .await;
    node.values().flush_to(table.replacing()).unwrap();
    drains_in_the_end(&node).await;
    assert_eq!(table.rows(), [('A', 1), ('B', 1)]);
}

/// The manual's two rules: for any cache, and for write-behind.
pub(crate) fn documented_rules() -> [Vec<&'static str>; 2] {
    let manual = include_str!("../../../docs/redis.md");
    let rules = manual.match_indices("ACL SETUSER shop").map(|(start, _)| {
        let (rule, _) = manual[start..].split_once("```").unwrap();
        rule.split_whitespace().collect()
    });
    rules.collect::<Vec<_>>().try_into().unwrap()
}

#[tokio::test]
async fn the_documented_acl_is_enough_and_each_missing_command_is_named() {
    let (server, [basic, behind]) = (Server::start(), documented_rules());
    let fleet = Fleet::at(format!("redis://shop:secret@{}", server.address()));
    server.run(&basic);
    for rule in &behind[3..] {
        server.run(&behind);
        server.run(&["ACL", "SETUSER", "shop", &rule.replace('+', "-")]);
        let (logs, node) = (Logs::capture(), fleet.join("").await);
        let _values = node.values();
        let named = async || logs.count(&format!("add {rule}")) == 1;
        eventually(rule, named).await;
    }

    server.run(&behind);
    let (node, table) = (fleet.join("flush_attempts = 1").await, Table::default());
    let counters = node.counters();
    table.lock().poison.insert('A');
    counters.flush_to(table.adding()).unwrap();
    counters.add(&'A', 1).await.unwrap();
    counters.add(&'B', 1).await.unwrap();
    counters.flush().await.unwrap();
    assert_eq!(table.total(&counters, 'A').await, 1);
    assert_eq!(counters.dead_letters(9).await.unwrap().len(), 1);
    table.lock().poison.clear();
    counters.replay().await.unwrap();
    counters.flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 1), ('B', 1)]);
}
