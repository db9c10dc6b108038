//! What an evict must leave behind also stays while its Cluster slot migrates.

use cache_core::store::{Claimed, Group, Invalidation, StoreTime, Target};
use cache_tests::cluster::{Cluster, Migration};

use crate::cluster::slot_of;
use crate::instance::{CONTROL, Instance, LONG, evict, key, load, put};

fn begin_move(cluster: &Cluster, slot: u16) -> Migration<'_> {
    cluster.begin_move(slot, (cluster.owner(slot).unwrap() + 1) % 3)
}

/// Checks while the keys are on the old node, while they are on the new one, and after the move.
async fn at_each_step(migration: Migration<'_>, check: impl AsyncFn()) {
    check().await;
    migration.move_keys();
    check().await;
    migration.finish();
    check().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_hold_off_of_a_key_stays_and_outlasts_later_evicts() {
    let cluster = Cluster::start();
    let instance = Instance::join(&cluster.url()).await;
    instance.load(1, "old").await;
    let migration = begin_move(&cluster, slot_of(&cluster, 1));
    let hold_off = Invalidation::HoldOff(Target::Key(key(1)), LONG);
    instance.write(vec![], vec![hold_off]).await;
    at_each_step(migration, async || {
        assert_eq!(instance.read(1).await, None);
        assert_eq!(instance.claim(1, load(1, None)).await, Claimed::Writing);
        instance.write(vec![], vec![evict(1)]).await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_row_version_outlasts_a_soft_purge_and_an_evict() {
    let cluster = Cluster::start();
    let instance = Instance::join(&cluster.url()).await;
    let stores = async |version| {
        let mut put = put(1, "row");
        put.record.row_version = Some(version);
        instance.write(vec![put], vec![]).await.stored[0]
    };
    assert!(stores(7).await);
    at_each_step(begin_move(&cluster, slot_of(&cluster, 1)), async || {
        assert!(stores(7).await);
        let purge = Invalidation::Purge(Target::Key(key(1)));
        instance.write(vec![], vec![purge]).await;
        let purged = instance.session.read(&key(1), None).await.unwrap().unwrap();
        assert!(purged.purged_at.is_some());
        instance.write(vec![], vec![evict(1)]).await;
        assert!(!stores(6).await);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_hold_off_of_a_cache_stays() {
    let cluster = Cluster::start();
    let instance = Instance::join(&cluster.url()).await;
    let (before, group) = (instance.stamp().await, [Group::Cache("products".into())]);
    let migration = begin_move(&cluster, cluster.slot(CONTROL));
    let hold_off = Invalidation::HoldOff(Target::Group(group[0].clone()), LONG);
    instance.write(vec![], vec![hold_off]).await;
    at_each_step(migration, async || {
        let stamp = instance.session.stamps(&group, LONG).await.unwrap()[0];
        assert_ne!(stamp.id, before);
        assert_ne!(stamp.held_until, StoreTime::default());
    })
    .await;
}
