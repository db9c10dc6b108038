//! `evict`, `evict-tag` and `clear`.

use cache_core::AfterFailover;
use cache_redis::RedisStore;
use cache_tests::proxy::Proxy;
use cache_tests::rig::eventually;
use cache_tests::server::Server;
use serde_json::json;

use crate::program::Cachectl;
use crate::service::{CONTROL, Service, age_namespace, config, shop};

const STRICT: &str = "consistency = 'strict'";

#[tokio::test(flavor = "multi_thread")]
async fn every_l1_follows_each_kind_of_write_and_keeps_the_rest() {
    let (server, first, cachectl) = shop("").await;
    let second = Service::at(&server.url(), "").await;
    let others = first.caches.cache("others");
    others.put(&1, 1).await;
    for service in [&first, &second] {
        service.warm(7, "old").await;
    }
    let evicted = json!({ "key": "products:acme:7", "had_entry": true, "state": "fresh",
                          "pending_write": "none" });
    let tag = json!({ "tag": "shelf:7", "was_in_use": true });
    for (write, report) in [
        ("evict products acme:7", &evicted),
        ("evict products shop:products:acme:7", &evicted),
        ("evict-tag shelf:7", &tag),
        ("evict-tag shop:{shop}:tag:shelf:7", &tag),
        ("clear products --yes", &json!({ "cache": "products" })),
    ] {
        assert_eq!(&cachectl.json(write), report);
        for service in [&first, &second] {
            service.warm(7, write).await;
        }
    }
    assert_eq!(others.get(&1).await, Some(1));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_evict_says_whether_there_was_an_entry() {
    let (_server, service, cachectl) = shop("").await;
    service.read(7, "row").await;
    service.read(8, "row").await;
    assert!(
        cachectl
            .text("evict products acme:7")
            .contains("had a fresh entry")
    );
    assert!(
        cachectl
            .text("evict products acme:7")
            .starts_with("Redis had no entry for products:acme:7.")
    );
    cachectl.text("evict-tag shelf:8");
    assert!(
        cachectl
            .text("evict-tag shelf:8")
            .starts_with("Redis had no entry with the tag")
    );
    assert_eq!(cachectl.json("evict-tag shelf:8")["was_in_use"], false);
    // A clear removes the cache's stamp, after which only its entries show that it exists.
    cachectl.text("clear products --yes");
    cachectl.text("clear products --yes");
    assert_eq!(cachectl.json("evict products acme:8")["had_entry"], false);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_that_starts_with_the_name_of_its_cache_can_be_evicted() {
    let (_server, service, cachectl) = shop("").await;
    let users = service.caches.cache("users");
    users.put(&("users", 7), 1).await;
    users.put(&7, 2).await;
    assert_eq!(cachectl.json("evict users users:7")["key"], "users:users:7");
    eventually("it is gone", async || {
        users.get(&("users", 7)).await.is_none()
    })
    .await;
    assert_eq!(users.get(&7).await, Some(2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cache_that_is_only_in_l1_is_reached_with_force() {
    let (_server, service, cachectl) = shop("l2 = false").await;
    service.warm(7, "old").await;
    cachectl.fails("evict products acme:7", 3, "add --force");
    for write in [
        "evict products acme:7 --force",
        "clear products --force --yes",
        "evict-tag shelf:7",
    ] {
        cachectl.text(write);
        service.warm(7, write).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn clear_goes_ahead_only_on_a_yes() {
    let (server, service, cachectl) = shop("").await;
    service.warm(7, "old").await;
    cachectl.fails("clear products", 2, "no terminal to ask on, so add --yes");
    for answer in ["", "n", "yellow"] {
        let run = cachectl.on_terminal("clear products", answer);
        assert!(
            run.code == 2 && run.stderr.contains("Go ahead? [y/N]"),
            "{run:?}"
        );
    }
    assert_eq!(server.command::<u64>(&["HGET", CONTROL, "count"]), 0);

    assert_eq!(
        cachectl.on_terminal("clear products", "y").stdout,
        "Cleared products.\n"
    );
    service.warm(7, "new").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_strict_reader_that_hears_nothing_is_waited_for() {
    let (server, _service, cachectl) = shop("").await;
    let proxy = Proxy::start(&server);
    let reader = Service::at(&proxy.url(), STRICT).await;
    reader.warm(7, "old").await;
    proxy.refuse();
    cachectl.text("evict products acme:7");
    assert_eq!(reader.read(7, "new").await, "new");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_strict_reader_whose_lease_redis_has_forgotten_is_waited_for() {
    let (server, _service, cachectl) = shop("").await;
    let proxy = Proxy::start(&server);
    let reader = Service::at(&proxy.url(), STRICT).await;
    reader.warm(7, "old").await;
    proxy.refuse();
    server.run(&["FLUSHALL"]);
    let _restores_the_namespace = Service::at(&server.url(), "").await;
    cachectl.text("evict products acme:7 --force");
    assert_eq!(reader.read(7, "new").await, "new");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_redis_does_not_take_is_a_failure() {
    let (server, service, cachectl) = shop("").await;
    service.read(7, "row").await;
    server.run(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
    for write in [
        "evict products acme:7",
        "evict-tag shelf:7",
        "clear products --yes",
    ] {
        assert_eq!(
            cachectl.fails(write, 1, "NOREPLICAS")["error"],
            "not_applied"
        );
    }
    assert_eq!(cachectl.json("explain products acme:7")["state"], "fresh");
    server.kill();
    assert_eq!(
        cachectl.fails("evict products acme:7", 1, "Redis at")["error"],
        "redis"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_keeps_the_entries_that_a_fleet_has_kept_through_a_restart() {
    let server = Server::start();
    let config = config("").after_failover(AfterFailover::Replay);
    let service = Service::with_config(RedisStore::builder(server.url()), config).await;
    service.warm(7, "old").await;
    service.warm(8, "old").await;
    server.snapshot();
    server.restart_from_snapshot();
    eventually("the restart is noticed", async || {
        server.command(&["HEXISTS", CONTROL, "losses"])
    })
    .await;
    age_namespace(&server);

    let cachectl = Cachectl::at(&server.url());
    assert_eq!(cachectl.json("evict products acme:7")["had_entry"], true);
    assert_eq!(cachectl.json("explain products acme:8")["state"], "fresh");
}
