//! What it costs to check the inputs of a value in Redis, and to lose one there.

use cache_core::{CacheManager, Config, cacheable};
use cache_redis::RedisStore;
use cache_tests::cluster::Cluster;
use cache_tests::rig::{Fleet, seconds};
use cache_tests::run_on;
use cache_tests::server::Server;

use super::{FOLLOW, page};

run_on! {
    [redis] an_input_that_redis_has_dropped_costs_one_load_of_each_value,
}

async fn an_input_that_redis_has_dropped_costs_one_load_of_each_value(fleet: Fleet) {
    #[cacheable(cache = "quotes", key = id, l1 = false, manager = on.caches)]
    async fn quote(on: &cache_tests::rig::Instance, id: u64) -> u64 {
        id + page(on, 1).await
    }

    let [a, b] = &fleet.join_all(FOLLOW).await;
    let five_rounds = async || {
        let loads = || a.stats_of("quotes").loads + b.stats_of("quotes").loads;
        let before = loads();
        for (id, on) in (0..21).cycle().zip([a, b].iter().cycle()).take(105) {
            assert_eq!(quote(on, id).await, id + 1);
        }
        loads() - before
    };
    assert_eq!(five_rounds().await, 21);
    for dropped in ["shop:pages:1", "shop:roles:1"] {
        fleet.server().run(&["DEL", dropped]);
        assert_eq!(five_rounds().await, 21, "without {dropped}");
        assert_eq!(five_rounds().await, 0, "without {dropped}");
    }
}

/// Every tenth has so many tags that its header takes several fetches.
#[cacheable(
    cache = "documents",
    key = id,
    tags = [..(0..if id.is_multiple_of(10) { 100 } else { 1 }).map(|it| ("author", it))],
    manager = caches,
)]
async fn document(caches: &CacheManager, id: u64) -> String {
    "x".repeat(200_000)
}

#[cacheable(cache = "lengths", key = (), l1 = false, manager = caches)]
async fn length(caches: &CacheManager) -> usize {
    let mut length = 0;
    for id in 0..50 {
        length += document(caches, id).await.len();
    }
    length
}

async fn a_hit_fetches_only_headers(url: &str, servers: &[&Server]) {
    let join = async || {
        let config = Config::default()
            .namespace("shop")
            .store_timeout(seconds(20));
        let builder = CacheManager::builder().config(config);
        builder
            .store(RedisStore::new(url).unwrap())
            .build()
            .await
            .unwrap()
    };
    let bytes_sent = || -> u64 {
        let sent = |server: &&Server| {
            let info: String = server.command(&["INFO", "stats"]);
            let field = info
                .lines()
                .find_map(|it| it.strip_prefix("total_net_output_bytes:"));
            field.unwrap().parse::<u64>().unwrap()
        };
        servers.iter().map(sent).sum()
    };
    let (here, there) = (join().await, join().await);
    length(&here).await;

    let before = bytes_sent();
    assert_eq!(length(&there).await, 10_000_000);
    let sent = bytes_sent() - before;
    assert_eq!(there.stats().cache("lengths").unwrap().loads, 0);
    assert!(sent < 200_000, "Redis sent {sent} bytes");

    there.invalidate().tag(&("author", 99)).await;
    length(&there).await;
    assert_eq!(there.stats().cache("documents").unwrap().loads, 5);
}

#[tokio::test]
async fn a_hit_on_redis_does_not_fetch_the_values_of_its_inputs() {
    let server = Server::start();
    a_hit_fetches_only_headers(&server.url(), &[&server]).await;
}

#[tokio::test]
async fn nor_does_one_on_a_redis_cluster() {
    let cluster = Cluster::start();
    a_hit_fetches_only_headers(&cluster.url(), &cluster.nodes().iter().collect::<Vec<_>>()).await;
}
