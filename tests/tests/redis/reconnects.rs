//! Calls that are made while an instance reconnects.
//!
//! The tests run on one thread, and a fault blocks that thread. So the instance has not noticed the
//! fault, let alone mended it, when the next call begins.

use std::time::Duration;

use cache_core::store::Write;
use cache_core::{CacheManager, Config, Delivery, State};
use cache_redis::RedisStore;
use cache_tests::cluster::Cluster;
use cache_tests::proxy::Proxy;
use cache_tests::rig::{millis, start, timed};
use cache_tests::sentinel::Sentinels;
use cache_tests::server::Server;
use tokio::time::timeout;

use crate::cluster::{control_node, id_on};
use crate::instance::{Instance, evict, put, until};

async fn join(url: &str, store_timeout: &str) -> CacheManager {
    let config = format!("namespace = 'shop'\nstore_timeout = '{store_timeout}'");
    let builder = CacheManager::builder().config(Config::from_toml(&config).unwrap());
    let store = RedisStore::new(url).unwrap();
    let caches = builder.store(store).build().await.unwrap();
    until("it is healthy", || {
        caches.health().state() == State::Healthy
    })
    .await;
    caches
}

fn holds(server: &Server, id: u32) -> bool {
    server.command(&["EXISTS", &format!("shop:products:{id}")])
}

fn disconnect(server: &Server) {
    server.run(&["CLIENT", "KILL", "TYPE", "normal"]);
}

/// Each write is the first to use a connection that `server` has closed.
async fn assert_writes_survive_a_disconnect(url: &str, server: &Server, id: u32) {
    let caches = join(url, "10s").await;
    let products = caches.cache::<u32>("products");
    products.put(&id, 100).await;
    assert!(holds(server, id));

    disconnect(server);
    assert_eq!(products.evict(&id).await, Delivery::Applied);
    assert!(!holds(server, id));

    disconnect(server);
    assert_eq!(products.put(&id, 250).await, Delivery::Applied);
    let other = join(url, "10s").await;
    assert_eq!(other.cache::<u32>("products").get(&id).await, Some(250));
}

#[tokio::test]
async fn a_write_that_finds_its_connection_dead_goes_on_a_new_one() {
    let server = Server::start();
    assert_writes_survive_a_disconnect(&server.url(), &server, 1).await;
}

#[tokio::test]
async fn so_does_a_write_under_sentinel() {
    let sentinels = Sentinels::start();
    assert_writes_survive_a_disconnect(&sentinels.url(), sentinels.primary(), 1).await;
}

#[tokio::test]
async fn so_does_a_write_to_any_cluster_node() {
    let cluster = Cluster::start();
    for (index, node) in cluster.nodes().iter().enumerate() {
        let id = id_on(&cluster, index, 0..100);
        assert_writes_survive_a_disconnect(&cluster.url(), node, id).await;
    }
}

#[tokio::test]
async fn an_evict_follows_a_failover_that_the_instance_has_yet_to_learn_of() {
    let sentinels = Sentinels::start();
    let caches = join(&sentinels.url(), "10s").await;
    let products = caches.cache::<u32>("products");
    products.put(&1, 100).await;
    let (deposed, heir) = (sentinels.primary(), sentinels.replica());
    until("the replica has the entry", || holds(heir, 1)).await;

    sentinels.switch_over();
    sentinels.wait_for_primary(heir);
    deposed.kill();

    assert_eq!(products.evict(&1).await, Delivery::Applied);
    assert!(!holds(heir, 1));
}

#[tokio::test]
async fn an_evict_waits_for_a_server_that_has_just_thawed() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    instance.write(vec![put(1, "entry")], vec![]).await;

    server.freeze();
    instance.heartbeat().await.unwrap_err();
    server.thaw();

    tokio::join!(biased; instance.write(vec![], vec![evict(1)]), instance.catch_up());
    assert!(!holds(&server, 1));
}

#[tokio::test]
async fn an_evict_waits_through_refused_attempts() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let caches = join(&proxy.url(), "10s").await;
    let products = caches.cache::<u32>("products");
    products.put(&1, 100).await;

    proxy.refuse();
    assert_eq!(products.get(&2).await, None);
    let evict = start(async move { products.evict(&1).await }).await;
    proxy.heal();

    assert_eq!(evict.await.unwrap(), Delivery::Applied);
    assert!(!holds(&server, 1));
}

#[tokio::test]
async fn an_evict_waits_no_longer_than_store_timeout_and_not_at_all_with_the_breaker_open() {
    let server = Server::start();
    let caches = join(&server.url(), "100ms").await;
    let products = caches.cache::<u32>("products");

    server.kill();
    let (delivery, took) = timed(products.evict(&1)).await;
    assert_eq!(delivery, Delivery::Queued);
    assert!((millis(100)..millis(1500)).contains(&took), "{took:?}");

    until("it is down", || caches.health().state() == State::Down).await;
    let at_once = timeout(Duration::ZERO, products.evict(&1)).await;
    assert_eq!(at_once, Ok(Delivery::Queued));
}

#[tokio::test]
async fn a_read_waits_for_the_heartbeat_that_verifies_a_new_connection() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let instance = Instance::join(&proxy.url()).await;
    instance.write(vec![put(1, "entry")], vec![]).await;

    proxy.cut();
    until("both connections are back", || {
        instance.heartbeats_needed() == 2
    })
    .await;

    let (read, reply) = tokio::join!(biased; instance.try_read(1), instance.heartbeat());
    reply.unwrap();
    assert_eq!(read.unwrap().unwrap(), "entry");
}

#[tokio::test]
async fn a_write_that_is_dropped_while_it_waits_is_never_sent() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let instance = Instance::join(&proxy.url()).await;

    proxy.refuse();
    instance.heartbeat().await.unwrap_err();
    let write = Write::new(vec![put(1, "late")], vec![]);
    let waiting = timeout(millis(50), instance.session.write(&write));
    assert!(waiting.await.is_err(), "it did not wait");
    proxy.heal();

    assert_eq!(instance.reach(1).await, None);
}

#[tokio::test]
async fn nor_is_a_put_without_a_claim_that_waits_beside_other_writes() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let instance = Instance::join(&proxy.url()).await;

    proxy.refuse();
    instance.heartbeat().await.unwrap_err();
    let dropped_put = async {
        let write = Write::new(vec![put(1, "late")], vec![]);
        let waiting = timeout(millis(50), instance.session.write(&write));
        assert!(waiting.await.is_err(), "it did not wait");
        proxy.heal();
        instance.reach(1).await;
    };
    tokio::join!(
        biased;
        instance.write(vec![], vec![evict(2)]),
        instance.write(vec![], vec![evict(3)]),
        dropped_put,
    );

    assert_eq!(instance.read(1).await, None);
}

#[tokio::test]
async fn writes_stop_waiting_for_a_cluster_node_that_stays_down() {
    let cluster = Cluster::with_config("cluster-require-full-coverage no");
    let node = (control_node(&cluster) + 1) % 3;
    let write = Write::new(vec![], vec![evict(id_on(&cluster, node, 0..100))]);
    let instance = Instance::join(&cluster.url()).await;

    cluster.nodes()[node].kill();
    instance.session.write(&write).await.unwrap();

    let (result, took) = timed(instance.session.write(&write)).await;
    assert!(
        result.unwrap().undelivered.len() == 1 && took < millis(1500),
        "{took:?}"
    );
}
