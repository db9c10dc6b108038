//! Cluster, Sentinel, TLS and rented services.

use cache_redis::RedisStore;
use cache_tests::cluster::Cluster;
use cache_tests::proxy::{Imitation, Proxy};
use cache_tests::sentinel::Sentinels;
use cache_tests::server::Server;
use serde_json::json;

use crate::dead_letters::{WRITE_BEHIND, fail_writes};
use crate::program::Cachectl;
use crate::service::{CONTROL, Service, age_namespace};
use crate::watch::Watch;

/// Enough to have some on each of three shards.
const ENTRIES: u64 = 20;

async fn assert_every_command_works(service: &Service, cachectl: &Cachectl) {
    for id in 0..ENTRIES {
        service.warm(id, "old").await;
    }
    fail_writes(service, 1).await;
    let caches = &cachectl.json("caches")["caches"];
    assert_eq!(
        (&caches[0]["dead_letters"], &caches[1]["entries"]),
        (&json!(1), &json!(ENTRIES))
    );
    assert_eq!(cachectl.json("explain products acme:7")["state"], "fresh");
    cachectl.fails("caches --namespace shpo", 3, "It has: shop");

    let watch = Watch::start(cachectl, "");
    for write in [
        "evict products acme:7",
        "evict-tag shelf:7",
        "clear products --yes",
    ] {
        cachectl.text(write);
        service.warm(7, write).await;
        assert!(write.starts_with("clear") || service.read(8, "new").await == "old");
    }
    watch.expect("evict key products:acme:7");
    assert_eq!(
        cachectl.json("dead-letters discard notes 0 --yes")["discarded"],
        1
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn on_a_cluster_whose_slots_move_and_whose_shard_fails() {
    let cluster = Cluster::start();
    let owner = |key: &str| cluster.owner(cluster.slot(key)).unwrap();
    let (service, cachectl) = (
        Service::at(&cluster.url(), WRITE_BEHIND).await,
        Cachectl::at(&cluster.url()),
    );
    age_namespace(&cluster.nodes()[owner(CONTROL)]);
    assert_every_command_works(&service, &cachectl).await;
    Cachectl::at(&cluster.nodes()[0].url()).fails("caches", 1, "use a redis-cluster:// URL");

    let key = "shop:products:acme:7";
    let other = (0..3)
        .find(|it| ![owner(key), owner(CONTROL)].contains(it))
        .unwrap();
    let migration = cluster.begin_move(cluster.slot(key), other);
    migration.move_keys();
    assert_eq!(cachectl.json(&format!("explain {key}"))["state"], "fresh");
    migration.finish();

    // A manager that shuts down with this evict undelivered would clear the cache.
    let shard = &cluster.nodes()[other];
    shard.run(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
    assert_eq!(
        cachectl.fails(&format!("evict {key}"), 1, "not applied")["error"],
        "not_applied"
    );
    assert_eq!(cachectl.json(&format!("explain {key}"))["state"], "fresh");
    shard.kill();
    cachectl.fails("caches", 1, "Redis at");
    cachectl.fails(&format!("evict {key}"), 1, "Redis at");
    cachectl.text("clear products --yes");
}

#[tokio::test(flavor = "multi_thread")]
async fn under_sentinel_and_through_a_failover() {
    let sentinels = Sentinels::start();
    let service = Service::at(&sentinels.url(), WRITE_BEHIND).await;
    let cachectl = Cachectl::at(&sentinels.url());
    age_namespace(sentinels.primary());
    assert_every_command_works(&service, &cachectl).await;

    let watch = Watch::start(&cachectl, "");
    sentinels.switch_over();
    watch.wait_until_subscribed();
    cachectl.text("evict-tag after");
    while !watch.line().ends_with("evict tag after") {}
}

#[tokio::test(flavor = "multi_thread")]
async fn over_tls_with_a_client_certificate() {
    let identity = rcgen::generate_simple_self_signed(["cache.test".to_owned()]).unwrap();
    let (pem, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
    let folder = tempfile::tempdir().unwrap();
    let [pem_file, key_file] = [("certificate", &pem), ("key", &key)].map(|(name, text)| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.display().to_string()
    });
    let server = Server::with_config(&format!(
        "port 0\ntls-port {{port}}\ntls-cert-file {pem_file}\ntls-key-file {key_file}\n\
         tls-ca-cert-file {pem_file}"
    ));
    let url = format!("rediss://{}/3", server.address());
    let store = RedisStore::builder(&url)
        .pinned_certificate(&*pem)
        .client_certificate(&*pem, key);
    let service = Service::on(store, WRITE_BEHIND).await;

    let client = format!("--client-certificate {pem_file} --client-key {key_file}");
    let trusting = |trust: &str| Cachectl::with_options(&url, &format!("{client} {trust}"));
    let with_ca = format!("--ca-certificates {pem_file}");
    trusting(&with_ca).fails("caches", 1, "not trusted");
    trusting("--danger-skip-certificate-check").text("caches");
    trusting(&format!("--pinned-certificate {pem_file}")).text("caches");
    assert_every_command_works(
        &service,
        &trusting(&format!("{with_ca} --server-name cache.test")),
    )
    .await;
}

async fn rent(imitation: Imitation) -> (Server, Proxy, Service, Cachectl) {
    let server = imitation.server();
    let proxy = Proxy::imitating(&server, imitation);
    let port = proxy.address().port();
    let service = Service::on(imitation.store(port), WRITE_BEHIND).await;
    age_namespace(&server);
    let mapping = format!("--map-address {}={}", server.address(), proxy.address());
    let cachectl = Cachectl::with_options(&imitation.url(port), &mapping);
    (server, proxy, service, cachectl)
}

#[tokio::test(flavor = "multi_thread")]
async fn on_shards_behind_one_address() {
    let (_server, _proxy, service, cachectl) = rent(Imitation::REDIS_CLOUD).await;
    assert_every_command_works(&service, &cachectl).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn on_a_serverless_cluster() {
    let (_server, proxy, service, cachectl) = rent(Imitation::SERVERLESS).await;
    assert_every_command_works(&service, &cachectl).await;
    assert!(proxy.take_commands().iter().any(|it| it.name() == "SCAN"));
}

#[tokio::test(flavor = "multi_thread")]
async fn on_servers_with_an_odd_identity() {
    for imitation in [Imitation::ZERO_REPLICATION_ID, Imitation::ACTIVE_REPLICA] {
        let (_server, _proxy, service, cachectl) = rent(imitation).await;
        assert_every_command_works(&service, &cachectl).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn where_joining_voids_the_namespace_a_write_asks_first_and_a_read_voids_nothing() {
    let (_server, _proxy, service, cachectl) = rent(Imitation::NO_IDENTITY).await;
    service.warm(7, "old").await;
    cachectl.fails(
        "evict products acme:7",
        2,
        "void every entry of the namespace",
    );
    assert_eq!(cachectl.json("caches")["caches"][0]["entries"], 1);

    let run = cachectl.run("evict products acme:7 --yes");
    assert!(
        run.code == 0 && run.stderr.contains("has just been voided"),
        "{run:?}"
    );
    service.warm(7, "new").await;
}
