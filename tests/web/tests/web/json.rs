//! The order of what `json` writes.

use std::collections::{BTreeMap, HashMap, HashSet};

use cache_web::http::{HeaderMap, Method, Response};
use cache_web::{Cached, Conditions};
use indexmap::IndexMap;
use serde::Serialize;

/// The body and the `ETag`.
async fn sent(value: impl Serialize) -> (String, String) {
    let conditions = Conditions::new(&Method::GET, &HeaderMap::new());
    let reply = Response::from(Cached::read(async { value }).await.json(&conditions));
    let etag = reply.headers()["etag"].to_str().unwrap().to_owned();
    (String::from_utf8(reply.body().to_vec()).unwrap(), etag)
}

#[derive(Serialize)]
enum Holder<T> {
    Newtype(Option<T>),
    Tuple(T, u128),
    Struct { z: (f32, Vec<T>), a: char },
}

fn in_every_holder<T>(make: impl Fn() -> T) -> IndexMap<u8, Holder<T>> {
    let (z, a) = ((0.1, vec![make()]), 'a');
    IndexMap::from([
        (3, Holder::Newtype(Some(make()))),
        (2, Holder::Tuple(make(), u128::MAX)),
        (1, Holder::Struct { z, a }),
    ])
}

#[tokio::test]
async fn a_map_that_has_an_order_keeps_it_and_its_tag_follows_it() {
    let ranking = || IndexMap::from([("toaster", 1), ("kettle", 2), ("mixer", 3)]);
    let value = (in_every_holder(ranking), BTreeMap::from([(9, 0), (10, 0)]));
    assert_eq!(sent(&value).await.0, serde_json::to_string(&value).unwrap());

    let reversed: IndexMap<_, _> = ranking().into_iter().rev().collect();
    assert_ne!(sent(ranking()).await.1, sent(reversed).await.1);
}

#[tokio::test]
async fn hash_maps_and_hash_sets_are_sorted_at_any_depth() {
    let keys = || 'a'..='z';
    let hashed = || {
        keys()
            .map(|it| (it, keys().collect::<HashSet<_>>()))
            .collect::<HashMap<_, _>>()
    };
    let sorted = || {
        keys()
            .map(|it| (it, keys().collect::<Vec<_>>()))
            .collect::<BTreeMap<_, _>>()
    };
    assert_eq!(
        sent(in_every_holder(hashed)).await,
        sent(in_every_holder(sorted)).await
    );
}
