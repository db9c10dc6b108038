//! What Redis holds and carries, byte for byte. Two versions of a service share it in a deploy.

use std::collections::BTreeMap;
use std::time::Duration;

use cache_core::store::{
    Claimed, Event, Group, HeartbeatRequest, InstanceId, Invalidation, Maintenance, Target, Token,
};
use cache_tests::server::Server;

use crate::instance::{CONTROL, Instance, LONG, evict, key, load, put, record};

/// Puts a 9 for each digit of a time.
fn without_times(text: &str) -> String {
    let mask = |field: &str| match field.parse::<u64>() {
        Ok(0) => field.to_owned(),
        _ => field.replace(|c: char| c.is_ascii_digit(), "9"),
    };
    let (head, deadline, purged, expiry) =
        (&text[..36], &text[36..49], &text[49..65], &text[65..78]);
    [
        head,
        &mask(deadline),
        &mask(purged),
        &mask(expiry),
        &mask(&text[78..91]),
        &text[91..111],
        &mask(&text[111..124]),
        &text[124..],
    ]
    .join("|")
}

#[tokio::test]
async fn a_slot_is_the_bare_entry_unless_it_is_claimed_purged_or_fenced() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    let slot = || server.command::<String>(&["GET", "shop:products:7"]);

    instance.claim(7, load(0xa1, None)).await;
    assert_eq!(slot(), "\x002L-00000000000000a10000000000000ba5");

    instance.write(vec![put(7, "entry")], vec![]).await;
    assert_eq!(slot(), "entry");

    for token in [0xa2, 0xa3] {
        instance.claim(7, load(token, Some("entry".into()))).await;
    }
    assert_eq!(
        without_times(&slot()),
        "\x001Lw00000000000000a20000000000000ba5|9999999999999|0000000000000000|9999999999999|0000000000000|00000000000000000000|0000000000000|entry"
    );
    instance
        .session
        .maintain(&Maintenance::Release(key(7), Token(0xa2)))
        .await
        .unwrap();
    assert_eq!(slot(), "entry");

    let purge = Invalidation::Purge(Target::Key(key(7)));
    instance.write(vec![], vec![purge]).await;
    assert_eq!(
        without_times(&slot()),
        "\x001--00000000000000000000000000000000|0000000000000|9999999999999999|9999999999999|0000000000000|00000000000000000000|0000000000000|entry"
    );

    let mut versioned = put(7, "entry");
    versioned.record.row_version = Some(42);
    let hold = Invalidation::HoldOff(Target::Key(key(7)), LONG);
    instance.write(vec![versioned], vec![]).await;
    instance.write(vec![], vec![hold]).await;
    assert_eq!(
        without_times(&slot()),
        "\x001--00000000000000000000000000000000|0000000000000|0000000000000000|0000000000000|9999999999999|00000000000000000042|9999999999999|"
    );
}

#[tokio::test]
async fn control_keys_share_a_hash_tag_and_every_key_has_a_ttl() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    let groups = [
        Group::Cache("products".into()),
        Group::Tag("shelf:3".into()),
    ];
    let stamps = instance.session.stamps(&groups, LONG).await.unwrap();
    instance
        .session
        .heartbeat(HeartbeatRequest::new(0, Some(LONG)))
        .await
        .unwrap();
    instance.claim(1, load(1, None)).await;
    let position = instance.write(vec![put(2, "entry")], vec![]).await.position;

    let mut keys: Vec<String> = server.command(&["KEYS", "*"]);
    keys.sort();
    let (cache, tag) = ("shop:{shop}:cache:products", "shop:{shop}:tag:shelf:3");
    assert_eq!(
        keys,
        ["shop:products:1", "shop:products:2", cache, CONTROL, tag]
    );
    for key in &keys {
        assert!(server.command::<i64>(&["PTTL", key]) > 0, "{key}");
    }

    let control: BTreeMap<String, String> = server.command(&["HGETALL", CONTROL]);
    let lease = format!("lease:{:016x}", instance.id.0);
    let fields = [
        "born",
        "changed",
        "count",
        "epoch",
        "generation",
        &lease,
        "primaries",
        "retired",
    ];
    assert!(control.keys().eq(fields), "{control:?}");
    assert_eq!(control["epoch"], format!("{:016x}", position.epoch));
    assert_eq!(control["count"], "1");
    let replication_id = server.info("master_replid").unwrap();
    let run_id = server.info("run_id").unwrap();
    assert_eq!(
        control["primaries"],
        format!("self={replication_id}/{run_id}")
    );
    let (expiry, scope) = control[&lease].split_once('.').unwrap();
    assert!(expiry.parse::<u64>().unwrap() > control["born"].parse().unwrap());
    assert_eq!(scope, u128::MAX.to_string());
    let stamp = format!("{} {:016x} 0 0 0", control["generation"], stamps[1].id);
    assert_eq!(server.command::<String>(&["GET", tag]), stamp);
}

#[tokio::test]
async fn messages_are_versioned_text_on_channels_that_name_the_database() {
    let server = Server::start();
    let instance = Instance::join(&format!("{}/3", server.url())).await;
    let position = instance.catch_up().await;
    let (id, epoch) = (
        format!("{:016x}", instance.id.0),
        format!("{:016x}", position.epoch),
    );
    let mut connection = server.connect().unwrap();
    let mut listener = connection.as_pubsub();
    listener.psubscribe("*").unwrap();

    let session = &instance.session;
    session
        .heartbeat(HeartbeatRequest::new(5, Some(Duration::from_secs(2))))
        .await
        .unwrap();
    let others = [
        Invalidation::Purge(Target::Group(Group::Tag("shelf:3".into()))),
        Invalidation::Evict(Target::Group(Group::Cache("lists".into()))),
        Invalidation::Evict(Target::Namespace),
        Invalidation::HoldOff(Target::Key(key(3)), Duration::from_secs(2)),
    ];
    instance.write(vec![put(1, "entry")], others.into()).await;
    instance.claim(2, load(1, None)).await;
    instance.claim(2, load(2, None)).await;
    session
        .maintain(&Maintenance::Release(key(2), Token(1)))
        .await
        .unwrap();
    session
        .maintain(&Maintenance::Acknowledge(InstanceId(0xbeef), position))
        .await
        .unwrap();
    instance.claim(4, load(1, None)).await;
    instance.claim(4, load(2, None)).await;
    for token in [1, 3] {
        session
            .fill(&key(4), Token(token), record("entry"))
            .await
            .unwrap();
    }

    let changes = "evict:key:products:1 purge:tag:shelf:3 evict:cache:lists evict:all: hold=2000000000:key:products:3";
    for expected in [
        "shop:3:fleet 1 leased".to_owned(),
        format!("shop:3:{id} 1 echo 5 2000000000 {epoch} 0"),
        format!("shop:3:fleet 1 written {id} {changes} {epoch} 1"),
        "shop:3:fleet 1 settled products:2".to_owned(),
        format!("shop:3:000000000000beef 1 ack {id} {epoch} 0"),
        "shop:3:fleet 1 loaded products:4 0000000000000001 stored entry".to_owned(),
        "shop:3:fleet 1 loaded products:4 0000000000000003 refused entry".to_owned(),
    ] {
        let message = listener.get_message().unwrap();
        let text: String = message.get_payload().unwrap();
        assert_eq!(format!("{} {text}", message.get_channel_name()), expected);
    }
}

#[tokio::test]
async fn one_namespace_in_two_databases_is_two_fleets() {
    let server = Server::start();
    let first = Instance::join(&format!("{}/1", server.url())).await;
    let second = Instance::join(&format!("{}/2", server.url())).await;

    first.write(vec![put(1, "entry")], vec![evict(2)]).await;

    assert_eq!(second.catch_up().await.count, 0);
    assert_eq!(
        second.count(|event| matches!(event, Event::Written { .. })),
        0
    );
    assert_eq!(second.read(1).await, None);
}

#[tokio::test]
async fn a_claim_in_version_1_of_the_slot_is_waited_for_and_guards_its_fill() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    let (seconds, _): (u64, u64) = server.command(&["TIME"]);
    let deadline = (seconds + 600) * 1000;
    let slot = format!(
        "\x001L-00000000000000a10000000000000ba5{deadline}{}",
        "0".repeat(75)
    );
    server.run(&["SET", "shop:products:7", &slot, "EX", "600"]);

    assert_eq!(
        instance.claim(7, load(0xa2, None)).await,
        Claimed::Loading(Token(0xa1))
    );
    assert!(
        instance
            .session
            .fill(&key(7), Token(0xa1), record("entry"))
            .await
            .unwrap()
    );
}
