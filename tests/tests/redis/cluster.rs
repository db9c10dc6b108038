//! A session follows slots from node to node, and tells resharding from failover.

use std::ops::Range;

use cache_core::store::{Event, StoreTime, Token, Write};
use cache_tests::cluster::Cluster;
use cache_tests::server::Server;

use crate::instance::{CONTROL, Instance, eventually, evict, key, load, put, record, until};
use crate::mistakes::{assert_url_refused, documented_user};

pub(crate) fn slot_of(cluster: &Cluster, id: u32) -> u16 {
    cluster.slot(&format!("shop:products:{id}"))
}

pub(crate) fn control_node(cluster: &Cluster) -> usize {
    cluster.owner(cluster.slot(CONTROL)).unwrap()
}

pub(crate) fn id_on(cluster: &Cluster, node: usize, mut ids: Range<u32>) -> u32 {
    let is_there = |id: &u32| cluster.owner(slot_of(cluster, *id)) == Some(node);
    ids.find(is_there).unwrap()
}

fn calls(server: &Server, command: &str) -> u64 {
    let stats = server
        .info(&format!("cmdstat_{command}"))
        .unwrap_or_default();
    let calls = stats.split([',', '=']).nth(1);
    calls.map_or(0, |calls| calls.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_operation_follows_a_slot_through_its_migration_to_a_new_node() {
    let mut cluster = Cluster::start();
    let newcomer = cluster.add_primary();
    for node in cluster.nodes() {
        node.run(&documented_user());
    }
    let instance = Instance::join(&cluster.url().replace("://", "://shop:secret@")).await;
    let stamp = instance.stamp().await;
    let exercise = async || {
        assert_eq!(instance.read(1).await.unwrap(), "entry");
        instance.write(vec![], vec![evict(1)]).await;
        assert_eq!(instance.read(1).await, None);
        instance.load(1, "entry").await;
        assert_eq!(instance.stamp().await, stamp);
        instance.catch_up().await;
    };
    instance.load(1, "entry").await;

    for slot in [slot_of(&cluster, 1), cluster.slot(CONTROL)] {
        let migration = cluster.begin_move(slot, newcomer);
        exercise().await;
        migration.move_keys();
        exercise().await;
        migration.finish();
        eventually("the new primary is on record", async || {
            instance.reach(1).await;
            let control = &cluster.nodes()[control_node(&cluster)];
            let primaries: String = control.command(&["HGET", CONTROL, "primaries"]);
            (primaries.split(' ').count() == 4).then_some(())
        })
        .await;
        exercise().await;
    }
    assert_eq!(instance.epochs(), 1);
}

/// A message that another node had to relay could be 40 ms late.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_fill_for_waiters_is_published_on_the_node_that_they_listen_to() {
    let cluster = Cluster::start();
    let shard = (control_node(&cluster) + 1) % 3;
    let id = id_on(&cluster, shard, 0..100);
    let instance = Instance::join(&cluster.url()).await;
    instance.reach(id).await;
    for token in [1, 2] {
        instance.claim(id, load(token, None)).await;
    }

    let published = || calls(&cluster.nodes()[shard], "publish");
    let before = published();

    let filled = instance
        .session
        .fill(&key(id), Token(1), record("entry"))
        .await;

    assert!(filled.unwrap());
    until("the entry is handed over", || {
        instance.count(|it| matches!(it, Event::Loaded(_))) == 1
    })
    .await;
    assert_eq!(published(), before);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_dead_node_fails_only_its_own_keys_and_its_restart_voids_only_those() {
    let cluster = Cluster::start();
    let url = cluster.url();
    let control = control_node(&cluster);
    let doomed = (control + 1) % 3;
    let (near, far) = (
        id_on(&cluster, control, 0..100),
        id_on(&cluster, doomed, 0..100),
    );
    let fleet = [Instance::join(&url).await, Instance::join(&url).await];
    let [writer, other] = &fleet;
    writer
        .write(vec![put(near, "old"), put(far, "old")], vec![])
        .await;
    let stamp = writer.stamp().await;
    cluster.nodes()[doomed].snapshot();

    cluster.nodes()[doomed].kill();
    let write = Write::new(vec![], vec![evict(far), evict(near)]);
    let receipt = writer.session.write(&write).await.unwrap();
    assert_eq!(receipt.undelivered, [key(far)]);
    assert!(writer.session.reaches(&key(near)) && !writer.session.reaches(&key(far)));
    writer.load(near, "new").await;
    writer.write(vec![], vec![evict(near)]).await;
    assert_eq!(other.read(near).await, None);
    assert_eq!(
        other.catch_up().await.count,
        6,
        "all writes were told, before and after"
    );
    assert_eq!(Instance::join(&url).await.stamp().await, stamp);

    cluster.nodes()[doomed].restart_from_snapshot();
    for instance in fleet.iter().chain(&fleet) {
        assert_eq!(instance.reach(far).await.unwrap(), "old");
        assert!(is_void(instance, far).await);
        assert_eq!((instance.stamp().await, instance.epochs()), (stamp, 1));
        assert_eq!(
            instance.count(|it| *it == Event::RolledBack { kept: None }),
            1
        );
    }
    writer.load(near, "new").await;
    assert!(!is_void(writer, near).await);
}

/// Whether the entries that the slot had until now are void.
async fn is_void(instance: &Instance, id: u32) -> bool {
    let stored = instance
        .session
        .read(&key(id), None)
        .await
        .unwrap()
        .unwrap();
    stored.void_before != StoreTime::default()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_failover_is_noticed_by_an_instance_that_came_after_it() {
    let mut cluster = Cluster::start();
    let deposed = (control_node(&cluster) + 1) % 3;
    let id = id_on(&cluster, deposed, 0..100);
    let successor = cluster.add_replica(deposed);
    let earlier = Instance::join(&cluster.url()).await;
    earlier.load(id, "old").await;
    earlier.session.close().await;
    until("the replica is in step", || {
        cluster.nodes()[successor].follows(&cluster.nodes()[deposed])
    })
    .await;

    cluster.nodes()[successor].run(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
    let slot = slot_of(&cluster, id);
    until("the old primary steps down", || {
        cluster.owner(slot) == Some(successor)
    })
    .await;

    let later = Instance::join(&cluster.url()).await;
    later.reach(id).await;
    assert!(is_void(&later, id).await);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_write_is_told_before_its_slots_change_and_deletes_twice_across_nodes() {
    let cluster = Cluster::start();
    let control = control_node(&cluster);
    let (quick, slow) = ((control + 1) % 3, (control + 2) % 3);
    let (derived, source) = (
        id_on(&cluster, quick, 0..100),
        id_on(&cluster, slow, 0..100),
    );
    let url = cluster.url();
    let (writer, reader) = (Instance::join(&url).await, Instance::join(&url).await);
    let (quick, slow) = (&cluster.nodes()[quick], &cluster.nodes()[slow]);
    let deletes = calls(quick, "del");

    slow.freeze();
    tokio::join!(
        writer.write(vec![], vec![evict(derived), evict(source)]),
        async {
            let is_write = |event: &Event| matches!(event, Event::Written { .. });
            until("the write is told", || reader.count(is_write) == 1).await;
            until("one key is deleted", || calls(quick, "del") > deletes).await;
            reader.load(derived, "computed from the other key").await;
            slow.thaw();
        }
    );

    assert_eq!(reader.read(derived).await, None);
}

#[tokio::test]
async fn a_missing_cluster_permission_is_named() {
    let cluster = Cluster::start();
    let url = cluster.url().replace("://", "://shop:secret@");
    for rule in ["+cluster|slots", "+asking"] {
        let mut user = documented_user();
        user.retain(|word| *word != rule);
        for node in cluster.nodes() {
            node.run(&["ACL", "DELUSER", "shop"]);
            node.run(&user);
        }
        assert_url_refused(&url, rule).await;
    }
}
