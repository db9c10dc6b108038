//! Two managers on each topology, through failovers and resharding.

use cache_core::Delivery;
use cache_tests::cluster::Cluster;
use cache_tests::sentinel::Sentinels;
use cache_tests::server::Server;

use crate::cluster::{control_node, id_on, slot_of};
use crate::fleet::{FIRST_QUIET_KEY, Fleet, KEYS};
use crate::instance::{CONTROL, until};
use crate::mistakes::documented_user;

/// Kills `primary` after an update of `id` that `replica` never gets.
pub(crate) async fn lose_an_update(fleet: &Fleet, id: u32, primary: &Server, replica: &Server) {
    until("the replica is in step", || replica.follows(primary)).await;
    replica.freeze();
    primary.run(&["CLIENT", "KILL", "TYPE", "replica"]);
    assert_eq!(fleet.services[0].update(id).await, Delivery::Applied);
    primary.kill();
    replica.thaw();
}

pub(crate) fn assert_holds(server: &Server, id: u32) {
    let keys: Vec<String> = server.command(&["KEYS", &format!("shop:products:{id}")]);
    assert_eq!(keys.len(), 1, "the evicted entry did not come back");
}

#[tokio::test]
async fn the_documented_acl_rule_is_enough_over_tcp_and_a_unix_socket() {
    let server = Server::start();
    server.run(&documented_user());
    server.run(&["ACL", "SETUSER", "shop", "+client|id"]);
    server.run(&["ACL", "SETUSER", "default", "off"]);
    let (address, socket) = (server.address(), server.socket());

    for url in [
        format!("redis://shop:secret@{address}/1"),
        format!("unix://{}?db=2&user=shop&password=secret", socket.display()),
    ] {
        let fleet = Fleet::at(&url).await;
        fleet.assert_coherent().await;
    }
    // The user `shop` was denied nothing, not even something that it could do without.
    let denials: Vec<redis::Value> = server.command(&["ACL", "LOG"]);
    assert_eq!(denials, []);
}

#[tokio::test]
async fn a_valkey_url_and_a_plus_in_a_password_reach_the_server() {
    let server = Server::start();
    server.run(&["ACL", "SETUSER", "a+b", "on", ">c+d", "~*", "&*", "+@all"]);
    server.run(&["ACL", "SETUSER", "default", "off"]);
    let (address, socket) = (server.address(), server.socket());

    for url in [
        format!("unix://{}?user=a+b&password=c+d", socket.display()),
        format!("valkey://a+b:c+d@{address}/1"),
    ] {
        Fleet::at(&url).await.assert_coherent().await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_value_evicted_after_the_last_snapshot_is_gone_after_a_restart() {
    let server = Server::start();
    let fleet = Fleet::at(&server.url()).await;
    fleet.assert_coherent().await;
    server.snapshot();
    assert_eq!(fleet.services[0].update(2).await, Delivery::Applied);

    server.restart_from_snapshot();

    assert_holds(&server, 2);
    assert_eq!(fleet.services[1].read(3).await, 0);
    fleet.assert_current().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_sentinel_failover_under_load_brings_no_evicted_value_back() {
    let sentinels = Sentinels::start();
    sentinels.wait_for_quorum();
    let (primary, replica) = (sentinels.primary(), sentinels.replica());
    let fleet = Fleet::at(&sentinels.url()).await;
    fleet.assert_coherent().await;
    let traffic = fleet.traffic(0..FIRST_QUIET_KEY);

    lose_an_update(&fleet, FIRST_QUIET_KEY, primary, replica).await;
    sentinels.wait_for_primary(replica);

    traffic.stop().await;
    assert_holds(replica, FIRST_QUIET_KEY);
    fleet.assert_current().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_planned_sentinel_failover_under_load_loses_no_eviction() {
    let sentinels = Sentinels::start();
    let fleet = Fleet::at(&sentinels.url()).await;
    fleet.assert_coherent().await;
    let traffic = fleet.traffic(0..FIRST_QUIET_KEY);
    let deposed = sentinels.primary();

    sentinels.switch_over();
    until("both instances have moved", || {
        deposed
            .command::<Vec<String>>(&["PUBSUB", "CHANNELS", "shop:*"])
            .is_empty()
    })
    .await;

    traffic.stop().await;
    fleet.assert_current().await;
}

/// Fails over the node that lies `offset` places after the one with the control keys.
async fn fail_over_cluster(offset: usize) {
    let mut cluster = Cluster::start();
    let primary = (control_node(&cluster) + offset) % 3;
    let replica = cluster.add_replica(primary);
    let id = id_on(&cluster, primary, FIRST_QUIET_KEY..KEYS);
    let slot = slot_of(&cluster, id);
    let fleet = Fleet::at(&cluster.url()).await;
    fleet.assert_coherent().await;
    let traffic = fleet.traffic(0..FIRST_QUIET_KEY);

    let nodes = cluster.nodes();
    lose_an_update(&fleet, id, &nodes[primary], &nodes[replica]).await;
    until("the replica takes over", || {
        cluster.owner(slot) == Some(replica)
    })
    .await;

    traffic.stop().await;
    assert_holds(&nodes[replica], id);
    fleet.assert_current().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_failover_of_the_cluster_node_with_the_control_keys_brings_no_evicted_value_back() {
    fail_over_cluster(0).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_failover_of_another_cluster_node_brings_no_evicted_value_back() {
    fail_over_cluster(1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn resharding_under_load_loses_no_eviction_and_voids_no_entry() {
    let mut cluster = Cluster::start();
    let added = cluster.add_primary();
    let fleet = Fleet::at(&cluster.url()).await;
    fleet.assert_coherent().await;
    let traffic = fleet.traffic(0..FIRST_QUIET_KEY);

    let mut slots: Vec<u16> = (0..KEYS).map(|id| slot_of(&cluster, id)).collect();
    slots.insert(10, cluster.slot(CONTROL));
    for slot in slots {
        let migration = cluster.begin_move(slot, added);
        traffic.let_run().await;
        migration.move_keys();
        traffic.let_run().await;
        migration.finish();
    }

    assert_eq!(traffic.stop().await, 0, "reads that missed their own write");
    let (newcomer, loads) = (fleet.newcomer().await, fleet.loads());
    for id in FIRST_QUIET_KEY..KEYS {
        newcomer.read(id).await;
    }
    assert_eq!(fleet.loads(), loads);
    fleet.assert_current().await;
}
