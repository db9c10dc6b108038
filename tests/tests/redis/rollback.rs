//! A server that went back in time voids every entry, once for the whole fleet.

use cache_redis::RedisStore;
use cache_tests::proxy::Proxy;
use cache_tests::server::Server;
use futures_util::future::join_all;

use crate::instance::{CONTROL, Instance, evict, put};

#[tokio::test]
async fn a_restart_from_an_older_snapshot_starts_one_epoch() {
    let server = Server::start();
    let url = server.url();
    let fleet = [Instance::join(&url).await, Instance::join(&url).await];
    let stamp = fleet[0].stamp().await;
    fleet[0].write(vec![put(1, "old")], vec![]).await;
    server.snapshot();
    for instance in &fleet {
        instance.write(vec![], vec![evict(1)]).await;
    }

    server.restart_from_snapshot();

    for instance in fleet.iter().chain(&fleet) {
        assert_eq!(instance.reach(1).await.unwrap(), "old");
        assert_ne!(instance.stamp().await, stamp);
        assert_eq!(instance.epochs(), 2);
    }
}

#[tokio::test]
async fn a_restart_is_noticed_by_an_instance_that_came_after_it() {
    for persistence in ["", "appendonly yes\nappendfsync always"] {
        let server = Server::with_config(persistence);
        let earlier = Instance::join(&server.url()).await;
        let stamp = earlier.stamp().await;
        earlier.session.close().await;
        server.snapshot();

        server.restart_from_snapshot();

        assert_eq!(server.command::<u64>(&["DBSIZE"]), 2);
        assert_ne!(Instance::join(&server.url()).await.stamp().await, stamp);
    }
}

#[tokio::test]
async fn an_epoch_that_a_write_began_is_watched_too() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    server.run(&["FLUSHALL"]);
    let begun = instance.write(vec![], vec![evict(1)]).await.position;
    server.snapshot();

    server.restart_from_snapshot();

    assert_ne!(instance.catch_up().await.epoch, begun.epoch);
}

#[tokio::test]
async fn a_write_to_a_deposed_primary_voids_what_its_successor_has_stored() {
    let (deposed, successor) = (Server::start(), Server::start());
    let endpoint = Proxy::start(&deposed);
    let late = Instance::join(&endpoint.url()).await;
    let early = Instance::join(&successor.url()).await;
    let stamp = early.stamp().await;
    early.load(1, "old").await;
    late.write(vec![], vec![evict(1)]).await;

    endpoint.switch_to(&successor);
    late.reach(1).await;

    let renewed = early.stamp().await;
    assert_ne!(renewed, stamp);
    late.catch_up().await;
    assert_eq!(early.stamp().await, renewed);
}

#[tokio::test]
async fn instances_that_notice_a_restart_at_once_start_one_epoch() {
    let server = Server::start();
    let before = Instance::join(&server.url()).await.catch_up().await.epoch;
    server.snapshot();
    server.restart_from_snapshot();
    let store = RedisStore::new(server.url()).unwrap();
    let fleet = join_all((0..4).map(|_| Instance::open(&store))).await;
    let fleet: Vec<_> = fleet.into_iter().map(Result::unwrap).collect();

    // Each has sent its reading of the record before any of them has an answer.
    let epochs = join_all(fleet.iter().map(async |it| it.catch_up().await.epoch)).await;

    assert_ne!(epochs[0], before);
    assert_eq!(epochs, [epochs[0]; 4]);
}

#[tokio::test]
async fn version_1_of_the_control_hash_still_tells_a_restart() {
    let server = Server::start();
    let stamp = Instance::join(&server.url()).await.stamp().await;
    let ids = format!("self={}", server.info("master_replid").unwrap());
    for (run, is_kept) in [(&*server.info("run_id").unwrap(), true), ("other", false)] {
        let servers = format!("{ids}/{run}");
        server.run(&[
            "HSET",
            CONTROL,
            "primaries",
            &ids,
            "servers_for",
            &ids,
            "servers",
            &servers,
        ]);
        let now = Instance::join(&server.url()).await.stamp().await;
        assert_eq!(now == stamp, is_kept, "{run}");
    }
}

#[tokio::test]
async fn a_heartbeat_with_nothing_to_report_is_one_round_trip() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let (instance, other) = (
        Instance::join(&proxy.url()).await,
        Instance::join(&server.url()).await,
    );
    proxy.take_commands();

    for id in 0..5 {
        other.write(vec![], vec![evict(id)]).await;
        instance.write(vec![], vec![evict(id)]).await;
        instance.heartbeat().await.unwrap();
    }

    let commands = proxy.take_commands();
    assert_eq!(commands.iter().filter(|it| it.is_heartbeat()).count(), 5);
}
