//! Wrong uses, and the errors that name them.

use cache_core::behind::{Error, ErrorKind};
use cache_core::{CacheManager, Settings};

use crate::fleet::Fleet;
use crate::sink::Table;

everywhere! {
    a_key_is_a_value_or_a_counter,
}

fn assert_is<T>(result: Result<T, Error>, kind: ErrorKind, cause: &str) {
    let error = result.err().expect(cause);
    assert_eq!(error.kind(), kind);
    assert!(error.to_string().contains(cause), "{error}");
}

async fn a_key_is_a_value_or_a_counter(fleet: Fleet) {
    let node = fleet.join("").await;
    let (values, counters) = (node.values(), node.counters());
    values.set(&'A', &1).await.unwrap();
    counters.add(&'B', 1).await.unwrap();
    for result in [counters.add(&'A', 1).await, values.set(&'B', &1).await] {
        assert_is(result, ErrorKind::Misconfigured, "both values and counters");
    }
}

#[tokio::test]
async fn a_handle_needs_the_setting_and_a_store() {
    let node = Fleet::memory().join("").await;
    let handle = node.0.cache::<i64>("other").write_behind::<u64>();
    assert_is(handle, ErrorKind::Misconfigured, "`write_behind = true`");

    let alone = CacheManager::builder().build().await.unwrap();
    let on = Settings::new().write_behind(true);
    let handle = alone.cache("rows").with_settings(on).counters::<u64>();
    assert_is(handle, ErrorKind::Misconfigured, "no store");
}

#[tokio::test]
async fn a_reader_beside_a_handle_needs_no_setting_of_its_own() {
    let caches = Fleet::memory().join("").await.0;
    let plain = caches.cache::<i64>("other");
    let on = plain
        .clone()
        .with_settings(Settings::new().write_behind(true));
    on.write_behind().unwrap().set(&7, &1).await.unwrap();
    assert_eq!(plain.get_or_load(&7, || async { 0 }).await, 1);
}

#[tokio::test]
async fn an_instance_has_one_sink_per_cache() {
    let (node, table) = (Fleet::memory().join("").await, Table::default());
    node.values().flush_to(table.replacing()).unwrap();
    let second = node.values().flush_to(table.replacing());
    assert_is(second, ErrorKind::Misconfigured, "has a sink already");
}

#[tokio::test]
async fn a_value_that_is_too_large_is_refused() {
    let node = Fleet::memory().join("max_value_bytes = 100").await;
    let texts = node.0.cache::<String>("rows").write_behind().unwrap();
    let result = texts.set(&7, &"x".repeat(101)).await;
    assert_is(result, ErrorKind::Unstorable, "`max_value_bytes`");
}
