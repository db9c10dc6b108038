//! Each library as one instance of a service uses it: it reads through, and evicts after a write.

use std::sync::Arc;

use cache_benches::bench::TTL;
use cache_core::{CacheManager, cache_evict, cacheable};
use cached::{AsyncRedisCache, ConcurrentCachedAsync};
use multi_tier_cache::CacheStrategy;

use super::origin::{Origin, Row};

pub trait Contender: Send + Sync + 'static {
    fn read(&self, origin: &Arc<Origin>, id: u64) -> impl Future<Output = Row> + Send;

    fn evict(&self, id: u64) -> impl Future<Output = ()> + Send;

    fn close(&self) -> impl Future<Output = ()> {
        async {}
    }
}

impl Contender for CacheManager {
    #[cacheable(cache = "rows", key = id, manager = self)]
    async fn read(&self, origin: &Arc<Origin>, id: u64) -> Row {
        origin.load(id).await
    }

    #[cache_evict(cache = "rows", key = id, manager = self)]
    async fn evict(&self, id: u64) {}

    async fn close(&self) {
        self.shutdown().await;
    }
}

impl Contender for AsyncRedisCache<u64, Row> {
    async fn read(&self, origin: &Arc<Origin>, id: u64) -> Row {
        if let Some(row) = self.async_cache_get(&id).await.expect("Redis") {
            return row;
        }
        let row = origin.load(id).await;
        self.async_cache_set(id, row.clone()).await.expect("Redis");
        row
    }

    async fn evict(&self, id: u64) {
        self.async_cache_remove(&id).await.expect("Redis");
    }
}

impl Contender for Arc<multi_tier_cache::CacheManager> {
    async fn read(&self, origin: &Arc<Origin>, id: u64) -> Row {
        let (key, load) = (format!("rows:{id}"), || async { Ok(origin.load(id).await) });
        let row = self.get_or_compute_typed(&key, CacheStrategy::Custom(TTL), load);
        row.await.expect("a row")
    }

    async fn evict(&self, id: u64) {
        self.invalidate(&format!("rows:{id}")).await.expect("Redis");
    }
}

impl Contender for cachet::Cache<u64, Row> {
    async fn read(&self, origin: &Arc<Origin>, id: u64) -> Row {
        let entry = self.get_or_insert(&id, || origin.load(id)).await;
        entry.expect("a row").into_value()
    }

    async fn evict(&self, id: u64) {
        self.invalidate(&id).await.expect("an evict");
    }
}
