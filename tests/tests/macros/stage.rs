//! A manager for each test, on paused time, and a count of the bodies that have run.

use std::cell::Cell;

use cache_core::{CacheManager, Config, MemoryStore, Settings};
use cache_tests::rig::seconds;

thread_local! {
    static RUNS: Cell<u64> = const { Cell::new(0) };
}

/// Counts a body, and gives its number from 1. A body that returns this shows which run a caller got.
pub(crate) fn run() -> u64 {
    RUNS.set(RUNS.get() + 1);
    RUNS.get()
}

pub(crate) fn runs() -> u64 {
    RUNS.get()
}

pub(crate) async fn pass(count: u64) {
    tokio::time::sleep(seconds(count)).await;
}

pub(crate) async fn manager(toml: &str, store: &MemoryStore) -> CacheManager {
    let config = Config::from_toml(toml).unwrap();
    let config = config.defaults(Settings::new().jitter(0.0));
    let builder = CacheManager::builder().config(config).store(store.clone());
    builder.build().await.unwrap()
}

/// Runs `test` in the scope of a new manager.
pub(crate) fn stage(test: impl AsyncFnOnce(CacheManager)) {
    stage_with("", test);
}

pub(crate) fn stage_with(toml: &str, test: impl AsyncFnOnce(CacheManager)) {
    unscoped(async {
        let caches = manager(toml, &MemoryStore::new()).await;
        caches.scope(test(caches.clone())).await;
    });
}

pub(crate) fn unscoped(test: impl Future<Output = ()>) {
    RUNS.set(0);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let test = async { tokio::time::timeout(seconds(3600), Box::pin(test)).await };
    runtime.block_on(test).expect("the test hangs");
}
