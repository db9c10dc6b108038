//! Instances that share a database and a name, and not all of a store.

use cache_core::{CacheManager, Config};
use cache_postgres_tests::server::Server;
use cache_postgres_tests::stock;
use cache_tests::cluster::Cluster;
use cache_tests::rig::{eventually, millis, seconds};

use crate::shop::{Shop, leads};

#[tokio::test]
async fn each_store_and_each_instance_without_one_follows_under_the_default_name() {
    let (shop, servers) = (Shop::capped("").await, [Server::start(), Server::start()]);
    let mut instances = vec![shop.another_instance().await, Shop::new("").await.caches];
    for redis in &servers {
        let alone = CacheManager::builder().config(Config::from_toml(stock::CONFIG).unwrap());
        instances.push(alone.build().await.unwrap());
        instances.push(stock::instance(&redis.url()).await.unwrap());
    }
    let mut feeds = Vec::new();
    for caches in &instances {
        feeds.push(shop.stock_feed().start(caches).await.unwrap());
        leads(caches).await;
    }
    for version in 0..2 {
        shop.run(&format!("UPDATE stock SET version = {version}"))
            .await;
        shop.caught_up().await;
        for caches in &instances {
            assert_eq!(
                stock::version(caches, &shop.db, 1).await.unwrap(),
                Some(version)
            );
        }
    }
    // Nobody could go on from the slot of an instance without a store.
    assert!(
        shop.is("SELECT count(*) = 2 FROM pg_replication_slots WHERE temporary")
            .await
    );
}

#[tokio::test]
async fn with_a_dead_shard_only_its_keys_suffer_and_the_next_leader_clears() {
    let (shop, cluster) = (
        Shop::capped("INSERT INTO stock SELECT generate_series(10, 59)").await,
        Cluster::start(),
    );
    let (leader, reader) = (
        stock::instance(&cluster.url()).await.unwrap(),
        stock::instance(&cluster.url()).await.unwrap(),
    );
    let feed = shop.stock_feed().start(&leader).await.unwrap();
    leads(&leader).await;
    shop.caught_up().await;
    let _standby = shop.stock_feed().start(&reader).await.unwrap();
    let node_of = |key: &str| cluster.owner(cluster.slot(key)).unwrap();
    let dead = (node_of("shop:{shop}:control") + 1) % 3;
    let healthy: Vec<_> = (0..60)
        .filter(|id| node_of(&format!("shop:stock:{id}")) != dead)
        .collect();
    assert!(healthy.len() < 60);
    cluster.nodes()[dead].kill();

    shop.run("UPDATE stock SET version = 1").await;
    shop.caught_up().await;
    let read_all = async || {
        for &id in &healthy {
            assert_eq!(
                stock::version(&reader, &shop.db, id).await.unwrap(),
                Some(1)
            );
        }
        reader.stats().cache("stock").unwrap().loads
    };
    let (loads, began) = (read_all().await, std::time::Instant::now());
    // Longer than a leader keeps the slot while it cannot deliver.
    while began.elapsed() < seconds(5) {
        assert_eq!(read_all().await, loads);
        assert!(stock::health(&leader).is_leader() && leader.health().backlog() > 0);
        tokio::time::sleep(millis(100)).await;
    }
    eventually("the feed is caught up", async || {
        !stock::health(&reader).is_behind()
    })
    .await;

    assert_eq!(stock::health(&reader).clears(), 0);
    feed.stop();
    eventually("it clears", async || stock::health(&reader).clears() > 0).await;
}
