//! Whatever somebody else left under our keys fails nothing, and gets replaced.

use cache_core::store::{Claimed, Group, Invalidation, Maintenance, Target, Token};
use cache_tests::server::Server;
use futures_util::future::join_all;

use crate::instance::{CONTROL, Instance, evict, key, load, put, until};

const SLOT: &str = "shop:products:1";

fn set(server: &Server, key: &str, bytes: &[u8]) {
    server.run(&[b"SET", key.as_bytes(), bytes]);
}

#[tokio::test]
async fn the_scripts_and_the_reader_agree_on_any_damaged_slot() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    let valid = format!(
        "\x001Lw{:032x}{:013}{:016}9000000000000{:046}an entry of some length",
        1, 1, 1, 0
    );
    let mut random = fastrand::Rng::with_seed(1);

    for _ in 0..400 {
        let mut bytes = valid.clone().into_bytes();
        for _ in 0..random.usize(..3) {
            let byte = random.choice(*b"\0\xff09afAFgLP-w +.\n").unwrap();
            // Not the deadline's first digit, which would make it a live claim.
            let at = random.choice((0..80).filter(|at| *at != 36).collect::<Vec<_>>());
            bytes[at.unwrap()] = byte;
        }
        bytes.truncate(random.usize(..300));
        set(&server, SLOT, &bytes);

        if let Some(stored) = instance.session.read(&key(1), None).await.unwrap() {
            let found = instance.claim(1, load(2, None)).await;
            assert_eq!(found, Claimed::Found(stored), "{}", bytes.escape_ascii());
        }
        instance.load(1, "ours").await;
        assert_eq!(instance.read(1).await.unwrap(), "ours");
    }
}

#[tokio::test]
async fn a_key_of_another_type_is_an_empty_slot() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    let plant = || {
        server.run(&["DEL", SLOT]);
        server.run(&["LPUSH", SLOT, "theirs"]);
    };

    plant();
    assert_eq!(instance.read(1).await, None);
    instance
        .session
        .maintain(&Maintenance::Release(key(1), Token(1)))
        .await
        .unwrap();
    instance.load(1, "ours").await;

    plant();
    assert_eq!(
        instance.write(vec![put(1, "ours")], vec![]).await.stored,
        [true]
    );

    plant();
    let purge = Invalidation::Purge(Target::Key(key(1)));
    instance.write(vec![], vec![purge]).await;
    assert!(!server.command::<bool>(&["EXISTS", SLOT]));
}

#[tokio::test]
async fn a_key_without_a_ttl_gets_one_when_it_is_claimed() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    set(&server, SLOT, b"theirs");

    assert_eq!(
        instance.claim(1, load(1, Some("theirs".into()))).await,
        Claimed::Granted
    );
    instance
        .session
        .maintain(&Maintenance::Release(key(1), Token(1)))
        .await
        .unwrap();

    assert_eq!(instance.read(1).await.unwrap(), "theirs");
    assert!(server.command::<i64>(&["PTTL", SLOT]) > 0);
}

#[tokio::test]
async fn a_damaged_control_hash_starts_an_epoch() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;

    for damage in [
        &["SET", CONTROL, "theirs"][..],
        &["HSET", CONTROL, "count", "many"],
        &["HSET", CONTROL, "count", "99999999999999999999999"],
        &["HDEL", CONTROL, "generation"],
    ] {
        let (before, stamp) = (instance.catch_up().await, instance.stamp().await);
        server.run(damage);
        let after = instance.write(vec![], vec![evict(1)]).await.position;
        assert_ne!(after.epoch, before.epoch, "{damage:?}");
        assert_ne!(instance.stamp().await, stamp, "{damage:?}");
    }
}

#[tokio::test]
async fn a_damaged_stamp_counts_as_missing() {
    const STAMP: &str = "shop:{shop}:cache:products";
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    let purge = Invalidation::Purge(Target::Group(Group::Cache("products".into())));

    for damage in [["SET", STAMP, "theirs"], ["SADD", STAMP, "theirs"]] {
        let plant = || {
            server.run(&["DEL", STAMP]);
            server.run(&damage);
        };
        let before = instance.stamp().await;
        plant();
        assert_ne!(instance.stamp().await, before);
        plant();
        instance.write(vec![], vec![purge.clone()]).await;
        assert!(!server.command::<bool>(&["EXISTS", STAMP]));
    }
}

#[tokio::test]
async fn values_that_look_like_pub_sub_reach_their_readers() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;

    for word in [
        "message",
        "pmessage",
        "smessage",
        "subscribe",
        "unsubscribe",
    ] {
        set(&server, SLOT, word.as_bytes());
        for readers in 1..8 {
            let values = join_all((0..readers).map(|_| instance.read(1))).await;
            assert_eq!(values, vec![Some(word.into()); readers]);
        }
    }
}

#[tokio::test]
async fn a_message_that_does_not_parse_only_raises_a_doubt() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;

    server.run(&[&b"PUBLISH"[..], b"shop:0:fleet", b"\xff"]);
    server.run(&["PUBLISH", "shop:0:fleet", "2 written in a later format"]);

    until("each has asked for a heartbeat", || {
        instance.heartbeats_needed() == 2
    })
    .await;
    assert_eq!(instance.catch_up().await.count, 0);
}
