//! Instances that share a database and a name, and not all of a store.

use cache_core::{CacheManager, Config};
use cache_postgres_tests::server::Server;
use cache_postgres_tests::stock;
use cache_redis::RedisStore;
use cache_tests::cluster::Cluster;
use cache_tests::rig::{eventually, millis, seconds};

use crate::shop::{Shop, is_well, leads};

/// It has the default `degraded_ttl` and no `outage_ttl`, so it loads whenever its feed is behind.
async fn default_instance(redis: &str) -> CacheManager {
    let config = Config::from_toml(&stock::CONFIG.replace(r#"outage_ttl = "365d""#, ""));
    let builder = CacheManager::builder().config(config.unwrap());
    builder
        .store(RedisStore::new(redis).unwrap())
        .build()
        .await
        .unwrap()
}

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
        default_instance(&cluster.url()).await,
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
    // Longer than a leader keeps the slot while it cannot deliver, and than `degraded_ttl`.
    while began.elapsed() < seconds(7) {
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

#[tokio::test]
async fn a_leader_that_alone_is_cut_off_from_a_shard_gives_way_even_beside_a_dead_one() {
    for is_another_dead in [false, true] {
        let shop = Shop::new("INSERT INTO stock SELECT generate_series(10, 59)").await;
        let cluster = Cluster::with_config("user leader on >secret ~* &* +@all\n");
        let url = cluster.url().replace("://", "://leader:secret@");
        let leader = stock::instance(&url).await.unwrap();
        let reader = stock::instance(&cluster.url()).await.unwrap();
        let _feed = shop.stock_feed().start(&leader).await.unwrap();
        leads(&leader).await;
        shop.caught_up().await;
        let _standby = shop.stock_feed().start(&reader).await.unwrap();
        is_well(&reader).await;
        let node_of = |key: &str| cluster.owner(cluster.slot(key)).unwrap();
        let cut_off = (node_of("shop:{shop}:control") + 1) % 3;
        let id = (0..60)
            .find(|id| node_of(&format!("shop:stock:{id}")) == cut_off)
            .unwrap();
        let read = async || stock::version(&reader, &shop.db, id).await.unwrap();
        let is_stored =
            || cluster.nodes()[cut_off].command::<bool>(&["EXISTS", &format!("shop:stock:{id}")]);
        eventually("the shard has the entry", async || {
            read().await == Some(0) && is_stored()
        })
        .await;

        cluster.nodes()[cut_off].run(&["ACL", "DELUSER", "leader"]);
        if is_another_dead {
            cluster.nodes()[(cut_off + 1) % 3].kill();
        }
        shop.run("UPDATE stock SET version = 1").await;
        leads(&reader).await;
        eventually("the new value shows", async || read().await == Some(1)).await;
    }
}
