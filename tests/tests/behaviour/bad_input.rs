//! Bytes in Redis, values and keys that are not what the cache would like.

use std::collections::HashMap;

use cache_core::{Secret, Value};
use cache_tests::rig::Fleet;
use cache_tests::run_on;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

run_on! {
    [redis] whatever_else_is_at_a_key_is_a_counted_miss_and_gets_replaced,
    [memory, redis] two_versions_of_a_type_share_keys_and_never_misread_each_other,
    [memory, redis] every_codec_carries_the_serde_attributes_of_web_dtos,
    [redis] json_can_be_read_by_eye,
    [local, memory, redis] a_value_that_is_too_large_is_returned_and_as_a_put_evicts,
    [memory, redis] a_value_or_key_that_will_not_encode_only_goes_uncached,
    [redis] long_hostile_and_secret_keys_stay_short_apart_and_hidden,
}

async fn whatever_else_is_at_a_key_is_a_counted_miss_and_gets_replaced(fleet: Fleet) {
    let (a, server) = (fleet.join("l1 = false").await, fleet.server());
    a.read(0).await;
    a.read(1).await;
    let [other_key, whole] =
        ["shop:rows:0", "shop:rows:1"].map(|key| server.command::<Vec<u8>>(&["GET", key]));
    let (mut flipped, mut future) = (whole.clone(), whole.clone());
    *flipped.last_mut().unwrap() ^= 1;
    future[2] = 200;
    let spoiled = [
        b"hello".to_vec(),
        Vec::new(),
        whole[..whole.len() - 1].to_vec(),
        flipped,
        future,
        other_key,
    ];

    for (done, bytes) in (1..).zip(&spoiled) {
        server.run(&[&b"SET"[..], b"shop:rows:1", bytes]);
        assert_eq!((a.read(1).await, a.read(1).await), (1, 1));
        let stats = a.stats();
        assert_eq!(
            (stats.unreadable, stats.misses, stats.l2_hits),
            (done, 2 + done, done)
        );
    }
    server.run(&["DEL", "shop:rows:1"]);
    server.run(&["LPUSH", "shop:rows:1", "a list"]);
    assert_eq!((a.read(1).await, fleet.in_l2(1).await), (1, Some(1)));
    assert_eq!(
        (a.stats().store_errors, fleet.logs.count("cannot be read")),
        (0, 1)
    );
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Old {
    price: u32,
    stock: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct New {
    stock: u32,
    price: u32,
}

async fn two_versions_of_a_type_share_keys_and_never_misread_each_other(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    let (old, new) = (
        a.caches.cache::<Old>("stock"),
        b.caches.cache::<New>("stock"),
    );
    old.put(
        &1,
        Old {
            price: 250,
            stock: 3,
        },
    )
    .await;
    b.hears(&a).await;
    assert_eq!(
        (
            new.get(&1).await,
            a.caches.cache::<New>("stock").get(&1).await
        ),
        (None, None)
    );

    let loaded = New {
        stock: 3,
        price: 250,
    };
    assert_eq!(new.get_or_load(&1, async || loaded.clone()).await, loaded);
    assert_eq!(b.stats_of("stock").l1_entries, 1);
    old.evict(&1).await;
    b.hears(&a).await;
    assert_eq!(new.get(&1).await, None);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Dto {
    Page {
        #[serde(skip_serializing_if = "Option::is_none", default)]
        next: Option<String>,
        #[serde(flatten)]
        rest: HashMap<String, serde_json::Value>,
    },
}

async fn through_l2<T: Value>(fleet: &Fleet, codec: &str, value: &T) -> Option<T> {
    let writer = fleet.join(&format!("codec = {codec:?}")).await;
    writer.caches.cache("dtos").put(codec, value.clone()).await;
    let reader = fleet.join("").await;
    reader.caches.cache("dtos").get(codec).await
}

async fn every_codec_carries_the_serde_attributes_of_web_dtos(fleet: Fleet) {
    let rest = [("items".to_owned(), json!([1, "two", {"three": null}]))].into();
    let dto = Dto::Page { next: None, rest };
    for codec in ["bincode", "messagepack", "json"] {
        assert_eq!(through_l2(&fleet, codec, &dto).await.as_ref(), Some(&dto));
    }
}

async fn json_can_be_read_by_eye(fleet: Fleet) {
    through_l2(
        &fleet,
        "json",
        &Old {
            price: 250,
            stock: 3,
        },
    )
    .await
    .unwrap();
    let stored: Vec<u8> = fleet.server().command(&["GET", "shop:dtos:json"]);
    assert!(stored.ends_with(br#"{"price":250,"stock":3}"#));
}

async fn a_value_that_is_too_large_is_returned_and_as_a_put_evicts(fleet: Fleet) {
    let a = fleet.join("max_value_bytes = 100").await;
    let (cache, large) = (a.caches.cache::<String>("texts"), "confidential".repeat(10));
    for _ in 0..2 {
        assert_eq!(
            cache.get_or_load("private", async || large.clone()).await,
            large
        );
    }
    cache.put("private", "small".into()).await;
    cache.put("private", large).await;
    assert_eq!(
        (cache.get("private").await, a.stats_of("texts").unstorable),
        (None, 3)
    );
    assert_eq!(fleet.logs.count("was not stored"), 1);
    assert_eq!(
        fleet.logs.count("confidential") + fleet.logs.count("private"),
        0
    );
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Refusing;

impl Serialize for Refusing {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("confidential"))
    }
}

async fn a_value_or_key_that_will_not_encode_only_goes_uncached(fleet: Fleet) {
    let a = fleet.join("").await;
    let values = a.caches.cache::<Refusing>("values");
    for round in 0..2 {
        assert_eq!(values.get_or_load(&1, async || Refusing).await, Refusing);
        assert_eq!(a.rows().get_or_load(&Refusing, async || round).await, round);
    }
    assert_eq!((a.stats_of("values").loads, a.stats().bypassed), (2, 2));
    assert_eq!(
        (
            fleet.logs.count("not encode"),
            fleet.logs.count("confidential")
        ),
        (1, 0)
    );
}

async fn long_hostile_and_secret_keys_stay_short_apart_and_hidden(fleet: Fleet) {
    let a = fleet.join("l1 = false").await;
    let long = "k".repeat(1 << 20);
    let keys = [
        format!("{long}a"),
        format!("{long}b"),
        "a b\r\n{c}*".into(),
        "é\0".into(),
    ];
    a.rows().put_many(keys.iter().zip(0..)).await;
    a.rows().put(&Secret("hunter2"), 9).await;
    for (key, value) in keys.iter().zip(0..) {
        assert_eq!(a.rows().get(key).await, Some(value));
    }
    let stored: Vec<String> = fleet.server().command(&["KEYS", "shop:rows:*"]);
    assert_eq!(stored.len(), 5);
    assert!(
        stored
            .iter()
            .all(|key| key.len() < 200 && !key.contains("hunter2"))
    );
}
