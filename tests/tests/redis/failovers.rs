//! What a failover, a restart or a dead shard costs the origin, under each `after_failover`.

use cache_core::Delivery;
use cache_redis::RedisStore;
use cache_tests::cluster::Cluster;
use cache_tests::proxy::Proxy;
use cache_tests::server::Server;

use crate::cluster::{control_node, id_on, slot_of};
use crate::end_to_end::{assert_holds, lose_an_update};
use crate::fleet::{Fleet, KEYS};
use crate::instance::{CONTROL, until};

const REPLAY: &str = "after_failover = 'replay'";
const ALL: u64 = KEYS as u64;

async fn warm(url: &str, config: &'static str) -> Fleet {
    let fleet = Fleet::with_config(RedisStore::new(url).unwrap(), config).await;
    fleet.read_all().await;
    fleet
}

/// How many loads it takes for every instance, and a new one, to be current.
async fn cost_of_recovery(fleet: &Fleet) -> u64 {
    let before = fleet.loads();
    fleet.assert_current().await;
    fleet.loads() - before
}

fn keys_on(cluster: &Cluster, node: usize) -> u64 {
    let is_there = |id: &u32| cluster.owner(slot_of(cluster, *id)) == Some(node);
    (0..KEYS).filter(is_there).count() as u64
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_replay_mends_a_restart_from_an_old_snapshot_but_not_for_a_strict_cache() {
    let strict = "after_failover = 'replay'\ncaches.products.consistency = 'strict'";
    for (config, loads) in [("", ALL), (REPLAY, 2), (strict, ALL)] {
        let server = Server::start();
        let fleet = warm(&server.url(), config).await;
        server.snapshot();
        for (id, service) in (0..).zip(&fleet.services) {
            assert_eq!(service.update(id).await, Delivery::Applied);
        }
        server.restart_from_snapshot();
        assert_eq!(cost_of_recovery(&fleet).await, loads, "{config}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_instance_replays_what_it_heard_from_one_that_has_gone() {
    let server = Server::start();
    let fleet = warm(&server.url(), REPLAY).await;
    server.snapshot();
    let writer = fleet.newcomer().await;
    writer.update(1).await;
    writer.caches.shutdown().await;
    let has_heard = || {
        fleet.services[0]
            .caches
            .stats()
            .cache("products")
            .unwrap()
            .invalidations_received
            > 0
    };
    until("the evict is heard", has_heard).await;

    server.restart_from_snapshot();
    assert_eq!(cost_of_recovery(&fleet).await, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn whoever_cannot_tell_what_was_lost_clears() {
    // In the first round it joins before the restart, and in the second after it.
    for joins_before in [true, false] {
        let server = Server::start();
        let fleet = warm(&server.url(), REPLAY).await;
        server.snapshot();
        fleet.services[0].update(1).await;
        let early =
            futures_util::future::OptionFuture::from(joins_before.then(|| fleet.newcomer())).await;
        for service in &fleet.services {
            service.caches.shutdown().await;
        }
        server.restart_from_snapshot();
        if let Some(early) = &early {
            early.recovers().await;
        }
        assert_eq!(fleet.newcomer().await.read(1).await, 1, "{joins_before}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_write_to_a_deposed_primary_is_replayed() {
    let (deposed, successor) = (Server::start(), Server::start());
    successor.run(&["REPLICAOF", "127.0.0.1", &deposed.port().to_string()]);
    until("the replica is linked", || successor.follows(&deposed)).await;
    let endpoint = Proxy::start(&deposed);
    let fleet = warm(&endpoint.url(), REPLAY).await;
    until("the replica is in step", || successor.follows(&deposed)).await;
    successor.run(&["REPLICAOF", "NO", "ONE"]);
    fleet.services[0].update(1).await;

    endpoint.switch_to(&successor);
    assert_eq!(cost_of_recovery(&fleet).await, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_first_replica_voids_nothing_and_a_promotion_does() {
    let (primary, replica) = (Server::start(), Server::start());
    let fleet = warm(&primary.url(), "").await;
    replica.run(&["REPLICAOF", "127.0.0.1", &primary.port().to_string()]);
    let is_on_record = || {
        let recorded: String = primary.command(&["HGET", CONTROL, "primaries"]);
        recorded.contains(&primary.info("master_replid").unwrap())
    };
    until("the new id is on record", || {
        replica.follows(&primary) && is_on_record()
    })
    .await;
    assert_eq!(cost_of_recovery(&fleet).await, 0);

    primary.run(&["REPLICAOF", "127.0.0.1", "1"]);
    primary.run(&["REPLICAOF", "NO", "ONE"]);
    until("the next id is on record", is_on_record).await;
    let before = fleet.loads();
    fleet.newcomer().await.read(1).await;
    assert_eq!(fleet.loads(), before + 1);
}

/// Fails over a node of a Cluster, losing one evict. Gives the loads, and the node's keys.
async fn lose_an_evict_on_a_cluster(offset: usize, config: &'static str) -> (u64, u64) {
    let mut cluster = Cluster::start();
    let primary = (control_node(&cluster) + offset) % 3;
    let replica = cluster.add_replica(primary);
    let (id, own_keys) = (
        id_on(&cluster, primary, 0..KEYS),
        keys_on(&cluster, primary),
    );
    let fleet = warm(&cluster.url(), config).await;
    let nodes = cluster.nodes();
    lose_an_update(&fleet, id, &nodes[primary], &nodes[replica]).await;
    until("the replica takes over", || nodes[replica].is_primary()).await;
    if config.is_empty() {
        assert_holds(&nodes[replica], id);
    }
    (cost_of_recovery(&fleet).await, own_keys)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_shard_that_loses_writes_voids_only_its_own_entries() {
    let (loads, own_keys) = lose_an_evict_on_a_cluster(1, "").await;
    assert_eq!(loads, own_keys);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_replay_mends_a_shard() {
    assert_eq!(lose_an_evict_on_a_cluster(1, REPLAY).await.0, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_replay_mends_the_node_with_the_control_keys() {
    assert_eq!(lose_an_evict_on_a_cluster(0, REPLAY).await.0, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_evict_for_a_frozen_shard_waits_for_it_and_clears_nothing() {
    let cluster = Cluster::with_config("cluster-node-timeout 60000");
    let control = &cluster.nodes()[control_node(&cluster)];
    let frozen = (control_node(&cluster) + 1) % 3;
    let (near, far) = (
        id_on(&cluster, control_node(&cluster), 0..KEYS),
        id_on(&cluster, frozen, 0..KEYS),
    );
    let fleet = warm(&cluster.url(), "").await;
    let writer = &fleet.services[0];

    cluster.nodes()[frozen].freeze();
    assert_eq!(writer.update(far).await, Delivery::Queued);
    assert_eq!(writer.update(near).await, Delivery::Applied);
    // Longer than a backlog that is not taken waits before it becomes a clear.
    tokio::time::sleep(cache_tests::rig::seconds(7)).await;
    let health = writer.caches.health();
    assert_eq!(health.backlog(), 1);
    assert!(health.error().unwrap().to_string().contains("shard"));
    let broadcasts: u64 = control.command(&["HGET", CONTROL, "count"]);
    assert!(broadcasts <= 6, "{broadcasts}");

    cluster.nodes()[frozen].thaw();
    assert_eq!(cost_of_recovery(&fleet).await, 2);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_evict_that_awaits_a_shard_repeats_its_whole_write_and_survives_a_shutdown() {
    let cluster = Cluster::with_config("cluster-node-timeout 60000");
    let control = control_node(&cluster);
    let [near, far] = [control, (control + 1) % 3].map(|node| id_on(&cluster, node, 0..KEYS));
    let shard = &cluster.nodes()[(control + 1) % 3];
    let fleet = warm(&cluster.url(), "").await;
    let [writer, other] = &fleet.services;
    let is_stored =
        |id| cluster.nodes()[control].command(&["EXISTS", &format!("shop:products:{id}")]);

    shard.freeze();
    writer
        .caches
        .cache::<u64>("products")
        .evict_many([near, far])
        .await;
    // This load might have read the key that awaits its shard.
    crate::instance::eventually("the other key is loaded", async || {
        other.read(near).await;
        bool::then_some(is_stored(near), ())
    })
    .await;
    shard.thaw();
    until("it is evicted again", || !is_stored(near)).await;
    writer.recovers().await;

    fleet.read_all().await;
    shard.freeze();
    assert_eq!(writer.update(far).await, Delivery::Queued);
    assert_eq!(writer.caches.shutdown().await, Delivery::Applied);
    shard.thaw();
    assert_eq!(fleet.newcomer().await.read(far).await, 1);
}
