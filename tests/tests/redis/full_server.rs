//! At `maxmemory`, invalidations still work and entries take no more room.

use cache_core::store::{
    Claimed, Group, HeartbeatRequest, Invalidation, Maintenance, StoreErrorKind, Target, Token,
};
use cache_redis::RedisStore;
use cache_tests::server::Server;

use crate::instance::{CONTROL, Instance, LONG, evict, key, load, put, record};

fn fill_up(server: &Server) {
    server.run(&["CONFIG", "SET", "maxmemory", "1"]);
}

#[tokio::test]
async fn every_write_evicts() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    instance
        .write((1..=3).map(|id| put(id, "old")).collect(), vec![])
        .await;
    instance.stamp().await;
    fill_up(&server);

    let invalidations = vec![
        evict(2),
        Invalidation::Purge(Target::Key(key(3))),
        Invalidation::Purge(Target::Group(Group::Cache("products".into()))),
    ];
    let receipt = instance
        .write(vec![put(1, "new"), put(4, "new")], invalidations)
        .await;

    assert_eq!(receipt.stored, [false, false]);
    assert_eq!(server.command::<Vec<String>>(&["KEYS", "*"]), [CONTROL]);
    assert_eq!(instance.catch_up().await, receipt.position);
}

#[tokio::test]
async fn a_session_opens_and_beats_and_a_write_starts_an_epoch() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    fill_up(&server);
    let store = RedisStore::new(server.url()).unwrap();
    Instance::open(&store)
        .await
        .unwrap()
        .heartbeat()
        .await
        .unwrap();
    let reply = instance
        .session
        .heartbeat(HeartbeatRequest::new(0, Some(LONG)))
        .await;
    assert!(reply.unwrap().leases);
    let before = instance.catch_up().await;

    server.run(&["FLUSHALL"]);
    let after = instance.write(vec![], vec![evict(1)]).await.position;

    assert_ne!(after.epoch, before.epoch);
    assert_eq!(instance.catch_up().await, after);
}

#[tokio::test]
async fn a_claim_or_a_fill_is_refused_and_leaves_nobody_waiting() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    let session = &instance.session;
    instance.write(vec![put(1, "old")], vec![]).await;
    instance.claim(1, load(1, Some("old".into()))).await;
    fill_up(&server);

    let waiter = instance.claim(1, load(2, Some("old".into()))).await;
    assert_eq!(waiter, Claimed::Loading(Token(1)));
    session
        .maintain(&Maintenance::Renew(key(1), Token(1), LONG))
        .await
        .unwrap();
    for error in [
        session.claim(&key(2), load(3, None)).await.unwrap_err(),
        session
            .fill(&key(1), Token(1), record("new"))
            .await
            .unwrap_err(),
        session
            .stamps(&[Group::Tag("new".into())], LONG)
            .await
            .unwrap_err(),
    ] {
        assert_eq!(error.kind(), StoreErrorKind::Refused);
        assert!(error.to_string().contains("out of memory"), "{error}");
    }
    assert_eq!(server.command::<String>(&["GET", "shop:products:1"]), "old");
}

#[tokio::test]
async fn hold_offs_are_still_stored() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    fill_up(&server);
    let products = Group::Cache("products".into());
    for target in [Target::Key(key(1)), Target::Group(products)] {
        instance
            .write(vec![], vec![Invalidation::HoldOff(target, LONG)])
            .await;
    }
    assert_eq!(instance.claim(1, load(1, None)).await, Claimed::Writing);
    assert!(server.command::<bool>(&["EXISTS", "shop:{shop}:cache:products"]));
}

#[tokio::test]
async fn a_lack_of_replicas_is_not_taken_for_a_lack_of_memory() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    let session = &instance.session;
    instance.claim(1, load(1, None)).await;
    server.run(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
    // Redis 6.2 applies the setting to no script.
    let probe = ["EVAL", "return redis.call('DEL', KEYS[1])", "1", "any"];
    if server.try_command::<()>(&probe).is_ok() {
        return assert_eq!(instance.claim(2, load(2, None)).await, Claimed::Granted);
    }
    for error in [
        session.claim(&key(2), load(2, None)).await.unwrap_err(),
        session
            .fill(&key(1), Token(1), record("new"))
            .await
            .unwrap_err(),
        session
            .stamps(&[Group::Tag("new".into())], LONG)
            .await
            .unwrap_err(),
    ] {
        assert!(error.to_string().contains("NOREPLICAS"), "{error}");
    }
    assert_eq!(session.trouble(), None);
}

#[tokio::test]
async fn a_stamp_that_is_refused_does_not_fail_those_that_share_its_script() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    let stamp = instance.stamp().await;
    fill_up(&server);
    let new = [Group::Tag("new".into())];

    let (_alone, refused, shared) = tokio::join!(
        biased;
        instance.stamp(),
        instance.session.stamps(&new, LONG),
        instance.stamp(),
    );

    assert_eq!(refused.unwrap_err().kind(), StoreErrorKind::Refused);
    assert_eq!(shared, stamp);
}
