//! Which manager serves a call. None is installed in this process.

use std::sync::{Arc, OnceLock};

use cache_core::{CacheManager, MemoryStore, cache_evict, cache_put, cacheable};
use cache_tests::rig::Logs;

use crate::stage::{manager, run, stage, unscoped};

#[test]
fn a_stated_manager_may_be_owned_borrowed_or_shared_and_beats_the_scope() {
    static GLOBAL: OnceLock<CacheManager> = OnceLock::new();

    #[cacheable(cache = "where", key = (), manager = caches)]
    async fn owned(caches: CacheManager) -> u64 {
        drop(caches);
        run()
    }

    #[cacheable(cache = "where", key = (), manager = caches)]
    async fn borrowed(caches: &CacheManager) -> u64 {
        run()
    }

    #[cacheable(cache = "where", key = (), manager = &caches)]
    async fn shared(caches: Arc<CacheManager>) -> u64 {
        run()
    }

    #[cacheable(cache = "where", key = (), manager = GLOBAL.get().unwrap().clone())]
    async fn computed() -> u64 {
        run()
    }

    stage(async |scoped| {
        let own = manager("", &MemoryStore::new()).await;
        GLOBAL.set(own.clone()).unwrap();
        assert_eq!((owned(own.clone()).await, borrowed(&own).await), (1, 1));
        assert_eq!((shared(Arc::new(own)).await, computed().await), (1, 1));
        assert_eq!(borrowed(&scoped).await, 2);
    });
}

#[test]
fn one_function_has_separate_entries_and_settings_in_each_scope() {
    #[cacheable(cache = "scoped")]
    async fn read() -> u64 {
        run()
    }

    stage(async |_| {
        let inner = manager("caches.scoped.bypass = true", &MemoryStore::new()).await;
        assert_eq!(read().await, 1);
        assert_eq!(
            (inner.scope(read()).await, inner.scope(read()).await),
            (2, 3)
        );
        assert_eq!(read().await, 1);
    });
}

#[test]
fn without_a_manager_the_body_runs_and_each_site_warns_once() {
    #[cacheable(cache = "nowhere")]
    async fn lone_read() -> u64 {
        run()
    }

    #[cache_put(cache = "nowhere")]
    async fn lone_put() -> u64 {
        run()
    }

    #[cache_evict(cache = "nowhere")]
    async fn lone_evict() -> u64 {
        run()
    }

    let logs = Logs::capture();
    unscoped(async {
        for first in [1, 4] {
            let numbers = [lone_read().await, lone_put().await, lone_evict().await];
            assert_eq!(numbers, [first, first + 1, first + 2]);
        }
    });
    assert_eq!(logs.count("no cache manager is installed"), 3);
    for function in ["lone_read", "lone_put", "lone_evict"] {
        assert_eq!(logs.count(function), 1);
    }
}
