//! Large values, large batches and values that take much more memory than their encoding.

use std::collections::HashMap;

use cache_core::{CacheManager, Config, Value};
use cache_tests::rig::{Fault, Fleet, Op, millis, seconds};
use cache_tests::run_on;
use serde_json::json;

run_on! {
    [memory] a_huge_batch_is_stored_a_part_at_a_time,
    [memory] a_store_that_is_too_slow_for_a_cache_is_logged_once,
    [redis] large_values_travel_on_a_connection_of_their_own,
}

async fn a_huge_batch_is_stored_a_part_at_a_time(fleet: Fleet) {
    let a = fleet.join("").await;
    // All fills at once would take eight times the timeout.
    let load = async |ids: Vec<u64>| ids.into_iter().map(|id| (id, 1)).collect::<HashMap<_, _>>();
    a.tap.fail(Fault::Queue(millis(1) / 20));
    assert_eq!(a.rows().get_many(0..40_000, load).await.len(), 40_000);
    assert_eq!((a.tap.count(Op::Fill), a.stats().store_errors), (40_000, 0));
}

async fn a_store_that_is_too_slow_for_a_cache_is_logged_once(fleet: Fleet) {
    let a = fleet.join("").await;
    a.tap.fail(Fault::SlowCalls(seconds(1)));
    a.read(1).await;
    a.read(2).await;
    assert_eq!(fleet.logs.count("raise that setting"), 1);
}

async fn large_values_travel_on_a_connection_of_their_own(fleet: Fleet) {
    let [a, b] = fleet.join_all("l1 = false").await;
    let (large, small) = ("x".repeat(3 << 20), "x".to_owned());
    let (writer, reader) = (a.caches.cache("pages"), b.caches.cache::<String>("pages"));
    writer.put(&1, large.clone()).await;
    writer.put(&2, small.clone()).await;
    assert_eq!(a.proxy().connections(), 3);

    // The first one shows that the cache has such values.
    for connections in [2, 3] {
        assert_eq!(reader.get(&1).await.as_ref(), Some(&large));
        assert_eq!(b.proxy().connections(), connections);
    }
    assert_eq!(
        (reader.get(&2).await, reader.get(&3).await),
        (Some(small), None)
    );
}

/// What L1 counts for `value`, as a share of what a copy of it allocates.
async fn counted_share<T: Value>(value: T) -> f64 {
    let caches = CacheManager::builder().build().await.unwrap();
    let mut copy = None;
    let allocated = allocation_counter::measure(|| copy = Some(Box::new(value.clone())));
    caches.cache("values").put(&1, value).await;
    let counted = caches.stats().cache("values").unwrap().l1_bytes;
    // An allocator adds about 16 bytes to each block.
    let taken = allocated.bytes_current + 16 * allocated.count_current;
    f64::from(u32::try_from(counted).unwrap()) / f64::from(i32::try_from(taken).unwrap())
}

#[tokio::test]
async fn l1_counts_about_the_memory_that_a_value_takes() {
    #[derive(Clone, serde::Serialize, serde::Deserialize)]
    struct Row {
        id: u64,
        name: String,
        note: Option<String>,
    }
    let words = || (0..500).map(|it| format!("w{it}"));
    let row = |name| Row {
        id: 1,
        name,
        note: None,
    };
    let shares = [
        counted_share(words().collect::<Vec<_>>()).await,
        counted_share(words().map(row).collect::<Vec<_>>()).await,
        counted_share(words().zip(0..).collect::<HashMap<_, u64>>()).await,
        counted_share(vec![7_u8; 10_000]).await,
        counted_share(vec![7_u64; 10_000]).await,
        counted_share(json!(vec![1; 500])).await,
        counted_share(json!(
            words()
                .map(|it| json!({ "id": 1, "name": it }))
                .collect::<Vec<_>>()
        ))
        .await,
    ];
    assert!(
        shares.iter().all(|it| (0.6..2.0).contains(it)),
        "{shares:?}"
    );
}

#[tokio::test]
async fn a_weigher_has_the_last_word_at_both_levels() {
    let store = cache_core::MemoryStore::new();
    let config = Config::from_toml("[defaults]\nl1_max_bytes = 10000").unwrap();
    for _ in ["the instance that loads", "one that reads from L2"] {
        let builder = CacheManager::builder()
            .config(config.clone())
            .store(store.clone());
        let caches = builder.weigher(|_: &u8| 1000).build().await.unwrap();
        for id in 0..50 {
            caches.cache("bytes").get_or_load(&id, async || 1_u8).await;
        }
        let stats = caches.stats().cache("bytes").unwrap().clone();
        assert_eq!((stats.l1_entries, stats.l1_bytes), (10, 10_000));
    }
}
