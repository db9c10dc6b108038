//! Calls that are dropped while their thread exits. A panic there aborts the process, so these
//! tests have a program of their own.

use std::any::Any;
use std::cell::RefCell;
use std::future::pending;

use cache_core::{CacheManager, Config, MemoryStore, cache_evict, cache_put, transaction};
use futures_util::FutureExt;
use tokio::runtime::Runtime;

thread_local! {
    static KEPT: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

#[cache_evict(cache = "prices", key = id, manager = caches)]
async fn delete(caches: &CacheManager, id: u32) {
    pending::<()>().await;
}

#[cache_put(cache = "prices", key = id, manager = caches)]
async fn update(caches: &CacheManager, id: u32) -> u32 {
    pending().await
}

/// Caches the price of item 1, and then leaves `call` unfinished in a thread that exits. Gives the
/// price that is cached afterwards, and how many L1 hits were counted before that read.
fn abandon<F: Future + 'static>(call: fn(CacheManager) -> F) -> (Option<u32>, u64) {
    let runtime = Runtime::new().unwrap();
    let config = Config::from_toml("namespace = 'shop'").unwrap();
    let builder = CacheManager::builder().config(config);
    let caches = runtime.block_on(builder.store(MemoryStore::new()).build());
    let caches = caches.unwrap();
    let prices = caches.cache::<u32>("prices");

    let (handle, for_thread) = (runtime.handle().clone(), caches.clone());
    let thread = std::thread::spawn(move || {
        // Destructors run in the reverse order of first use, so this one runs after the library's.
        KEPT.take();
        let prices = for_thread.cache::<u32>("prices");
        let mut call = Box::pin(call(for_thread));
        handle.block_on(async {
            prices.put(&1_u32, 100).await;
            for _ in 0..3 {
                assert_eq!(prices.get(&1_u32).await, Some(100));
            }
            assert!(call.as_mut().now_or_never().is_none());
        });
        KEPT.set(Some(Box::new(call)));
    });
    thread.join().unwrap();

    let hits = caches.stats().cache("prices").unwrap().l1_hits;
    (runtime.block_on(prices.get(&1_u32)), hits)
}

#[test]
fn a_pending_evict_still_evicts() {
    let call = |caches| async move { delete(&caches, 1).await };
    assert_eq!(abandon(call), (None, 3));
}

#[test]
fn a_pending_put_evicts() {
    let call = |caches| async move { update(&caches, 1).await };
    assert_eq!(abandon(call), (None, 3));
}

#[test]
fn an_open_transaction_evicts() {
    let call = |caches: CacheManager| {
        transaction(|_| async move {
            caches.cache::<u32>("prices").evict(&1_u32).await;
            pending::<Result<(), ()>>().await
        })
    };
    assert_eq!(abandon(call), (None, 3));
}

#[test]
fn a_pending_load_changes_nothing() {
    let call = |caches: CacheManager| async move {
        let prices = caches.cache::<u32>("prices");
        prices.get_or_load(&2_u32, pending::<u32>).await
    };
    assert_eq!(abandon(call), (Some(100), 3));
}
