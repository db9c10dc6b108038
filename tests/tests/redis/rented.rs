//! Servers that differ from stock Redis as rented ones do. `store/` runs the contract on each.

use std::collections::HashMap;

use cache_core::store::StoreErrorKind;
use cache_core::{CacheManager, Config, Delivery, State};
use cache_redis::RedisStore;
use cache_tests::cluster::Cluster;
use cache_tests::proxy::{Imitation, Proxy};
use cache_tests::rig::seconds;
use cache_tests::server::Server;
use futures_util::future::join_all;

use crate::fleet::Fleet;
use crate::instance::{CONTROL, Instance, eventually, evict, until};
use crate::mistakes::assert_refused;

const WITHOUT_REPLICATION_ID: [Imitation; 5] = [
    Imitation::NO_REPLICATION_ID,
    Imitation::ZERO_REPLICATION_ID,
    Imitation::CONSTANT_REPLICATION_ID,
    Imitation::NO_IDENTITY,
    Imitation::REDIS_CLOUD,
];

fn rent(imitation: Imitation) -> (Server, Proxy, RedisStore) {
    let server = imitation.server();
    let proxy = Proxy::imitating(&server, imitation);
    let store = imitation.store(proxy.address().port()).build().unwrap();
    (server, proxy, store)
}

async fn join(store: &RedisStore) -> Instance {
    let instance = Instance::open(store).await.unwrap();
    instance.catch_up().await;
    instance
}

async fn manager(store: &RedisStore, toml: &str) -> CacheManager {
    let config = Config::from_toml(toml).unwrap();
    let config = config.namespace("shop").store_timeout(seconds(20));
    let builder = CacheManager::builder().config(config).store(store.clone());
    builder.build().await.unwrap()
}

#[tokio::test]
async fn a_value_evicted_after_the_last_snapshot_stays_gone() {
    for imitation in WITHOUT_REPLICATION_ID
        .into_iter()
        .chain([Imitation::SERVERLESS])
    {
        println!("{imitation:?}");
        let (server, _proxy, store) = rent(imitation);
        let fleet = Fleet::start(store).await;
        fleet.assert_coherent().await;
        server.snapshot();
        assert_eq!(fleet.services[0].update(2).await, Delivery::Applied);
        server.restart_from_snapshot();
        fleet.assert_current().await;
    }
}

#[tokio::test]
async fn a_restart_is_noticed_by_an_instance_that_came_after_it() {
    for imitation in WITHOUT_REPLICATION_ID {
        let (server, _proxy, store) = rent(imitation);
        let earlier = join(&store).await;
        let stamp = earlier.stamp().await;
        earlier.session.close().await;
        server.snapshot();
        server.restart_from_snapshot();
        assert_ne!(join(&store).await.stamp().await, stamp, "{imitation:?}");
    }
}

#[tokio::test]
async fn a_server_with_a_run_id_keeps_its_entries_through_joins_and_lost_connections() {
    for imitation in WITHOUT_REPLICATION_ID {
        let (_server, proxy, store) = rent(imitation);
        let first = join(&store).await;
        let stamp = first.stamp().await;
        proxy.cut();
        first.catch_up().await;
        let is_kept = join(&store).await.stamp().await == stamp;
        assert_eq!(is_kept, !imitation.lacks_identity(), "{imitation:?}");
    }
}

/// Puts the control hash back as it was before `lost` ran, while every connection stays open.
async fn hide_failover(server: &Server, lost: impl AsyncFnOnce()) {
    let before: Vec<u8> = server.command(&["DUMP", CONTROL]);
    lost().await;
    server.run(&[b"RESTORE", CONTROL.as_bytes(), b"0", &before, b"REPLACE"]);
}

#[tokio::test]
async fn a_failover_that_a_proxy_hides_shows_in_the_count() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    let write = async || _ = instance.write(vec![], vec![evict(1)]).await;
    // Later writes may raise the count again before the next heartbeat.
    for later_writes in [0, 3] {
        let stamp = instance.stamp().await;
        hide_failover(&server, write).await;
        for _ in 0..later_writes {
            write().await;
        }
        instance.catch_up().await;
        let renewed = instance.stamp().await;
        assert_ne!(renewed, stamp);
        instance.catch_up().await;
        assert_eq!(instance.stamp().await, renewed);
    }
}

#[tokio::test]
async fn strict_reads_tags_and_batches_follow_each_write() {
    for imitation in [
        Imitation::SHARDS,
        Imitation::REDIS_CLOUD,
        Imitation::SERVERLESS,
    ] {
        println!("{imitation:?}");
        let (_server, _proxy, store) = rent(imitation);
        let strict = "[defaults]\nconsistency = 'strict'";
        let (writer, reader) = (manager(&store, strict).await, manager(&store, strict).await);
        let rows = |caches: &CacheManager| caches.cache::<u64>("rows").with_tag("all");
        let read = async |version| -> Vec<u64> {
            let load = async |ids: Vec<u32>| ids.into_iter().map(|id| (id, version)).collect();
            let found: HashMap<u32, u64> = rows(&reader).get_many(0..5, load).await;
            (0..5).map(|id| found[&id]).collect()
        };
        assert_eq!(read(0).await, [0; 5]);
        for version in 1..=20 {
            assert_eq!(rows(&writer).put(&0, version).await, Delivery::Applied);
            assert_eq!(read(99).await, [version, 0, 0, 0, 0]);
        }
        assert_eq!(rows(&writer).evict_many([1, 2]).await, Delivery::Applied);
        assert_eq!(read(21).await, [20, 21, 21, 0, 0]);
        assert_eq!(writer.invalidate().tag("all").await, Delivery::Applied);
        assert_eq!(read(22).await, [22; 5]);
        assert_eq!(reader.stats().cache("rows").unwrap().store_errors, 0);
    }
}

#[tokio::test]
async fn a_command_that_is_refused_for_good_fails_the_build_with_its_name() {
    let (_server, _proxy, store) = rent(Imitation::NO_PUBLISH_IN_SCRIPTS);
    assert_refused(&store, "publish in a script: the cache needs it").await;
    for command in ["MGET", "SUBSCRIBE", "EVALSHA", "INFO"] {
        let server = Server::with_config(&format!("rename-command {command} ''"));
        let cause = format!("no command {}", command.to_lowercase());
        assert_refused(&RedisStore::new(server.url()).unwrap(), &cause).await;
    }
}

#[tokio::test]
async fn a_refused_write_shows_in_health_until_it_is_taken() {
    let server = Server::start();
    let caches = manager(&RedisStore::new(server.url()).unwrap(), "").await;
    server.run(&["ACL", "SETUSER", "default", "-del"]);
    assert_eq!(caches.cache::<u8>("rows").evict(&1).await, Delivery::Queued);
    let error = caches.health().error().unwrap().clone();
    assert_eq!(error.kind(), StoreErrorKind::Misconfigured, "{error}");

    server.run(&["ACL", "SETUSER", "default", "+del"]);
    let is_well = || caches.health().state() == State::Healthy && caches.health().error().is_none();
    until("the write is delivered", is_well).await;
}

#[tokio::test]
async fn attempts_to_reach_a_replica_grow_further_apart() {
    let (primary, replica) = (Server::start(), Server::start());
    replica.run(&["REPLICAOF", "127.0.0.1", &primary.port().to_string()]);
    let proxy = Proxy::start(&replica);
    let began = std::time::Instant::now();
    let _instance = Instance::open(&RedisStore::new(proxy.url()).unwrap()).await;
    until("it has tried often", || proxy.accepted() >= 16).await;
    // A lower bound holds on a slow machine too. Without back-off this takes a few milliseconds.
    assert!(began.elapsed() > seconds(2));
}

#[tokio::test]
async fn a_cluster_is_reached_at_the_mapped_addresses() {
    let cluster = Cluster::start();
    let proxies: Vec<_> = cluster.nodes().iter().map(Proxy::start).collect();
    let ports = cluster.nodes().iter().zip(&proxies);
    let ports: HashMap<_, _> = ports
        .map(|(node, proxy)| (node.port(), proxy.address().port()))
        .collect();
    let store = RedisStore::builder(format!("redis-cluster://{}", proxies[0].address()))
        .map_address(move |host, port| (host.into(), ports[&port]));
    Fleet::start(store.build().unwrap())
        .await
        .assert_coherent()
        .await;
    for proxy in &proxies {
        assert!(!proxy.take_calls().is_empty());
    }
}

#[tokio::test]
async fn every_imitation_but_one_becomes_healthy() {
    let usable = Imitation::ALL
        .iter()
        .filter(|it| **it != Imitation::NO_PUBLISH_IN_SCRIPTS);
    let rented: Vec<_> = usable.map(|it| rent(*it)).collect();
    join_all(rented.iter().map(async |(_, _, store)| {
        let caches = manager(store, "").await;
        eventually("it is healthy, and takes a write", async || {
            let is_applied = caches.cache::<u8>("rows").put(&1, 1).await == Delivery::Applied;
            (is_applied && caches.health().state() == State::Healthy).then_some(())
        })
        .await;
    }))
    .await;
}
