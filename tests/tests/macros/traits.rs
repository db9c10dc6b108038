//! Methods of traits, native and under `#[async_trait]`.

use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use cache_core::{CacheManager, MemoryStore, Value, cache_evict, cache_put, cacheable};
use tokio::task::yield_now;

use crate::stage::{manager, run, stage, unscoped};

#[derive(Clone)]
struct Database {
    tenant: &'static str,
    caches: CacheManager,
}

async fn database() -> Database {
    let (tenant, caches) = ("acme", manager("", &MemoryStore::new()).await);
    Database { tenant, caches }
}

#[test]
fn a_native_impl_keeps_the_traits_send_bound() {
    trait Rows {
        type Row;

        fn row(&self, id: u8) -> impl Future<Output = Option<Self::Row>> + Send;

        #[cache_evict(cache = "rows", all)]
        async fn clear(&self) {}
    }

    impl Rows for () {
        type Row = u64;

        #[cacheable(cache = "rows", key = id)]
        async fn row(&self, id: u8) -> Option<Self::Row> {
            yield_now().await;
            (id > 0).then(run)
        }
    }

    stage(async |_| {
        assert_eq!((().row(1).await, ().row(1).await), (Some(1), Some(1)));
        ().clear().await;
        assert_eq!(().row(1).await, Some(2));
    });
}

#[test]
fn a_generic_impl_caches_its_parameter_inside_an_option() {
    struct Table<T>(T);

    impl<T: Value> Table<T> {
        #[cacheable(cache = "tables", key = id)]
        async fn row(&self, id: u8) -> Option<T> {
            (id > 0).then(|| self.0.clone())
        }
    }

    stage(async |_| {
        assert_eq!(Table(1).row(1).await, Some(1));
        assert_eq!(Table(2).row(1).await, Some(1));
    });
}

#[async_trait]
trait Repository: Send + Sync {
    async fn find(&self, name: &str, page: (u8, u8)) -> Result<u64, String>;
    async fn save(&mut self, name: String, value: u64) -> Result<u64, String>;
    async fn detached(&self, name: &str, only_in_key: u8) -> u64;
    async fn traced_outside(&self, id: u8) -> u64;
    async fn traced_inside(&self, id: u8) -> u64;

    #[cache_evict(cache = "rows", all, manager = caches)]
    async fn clear(&self, caches: &CacheManager) {}
}

#[async_trait]
impl Repository for Database {
    #[cacheable(cache = "rows", key = (self.tenant, name, from, to), manager = self.caches)]
    async fn find(&self, name: &str, (from, to): (u8, u8)) -> Result<u64, String> {
        if from > to {
            return Err(format!("{}: {name}", self.tenant));
        }
        Ok(run())
    }

    #[cache_put(cache = "rows", key = |_| (self.tenant, name, 0, 1), manager = self.caches)]
    async fn save(&mut self, mut name: String, value: u64) -> Result<u64, String> {
        name.clear();
        Ok(value)
    }

    #[cacheable(cache = "detached", key = (name, only_in_key), manager = self.caches, background)]
    async fn detached(&self, name: &str, only_in_key: u8) -> u64 {
        run() + u64::from(self.tenant == name)
    }

    #[cacheable(cache = "traced", key = id, manager = self.caches)]
    #[tracing::instrument(skip(self))]
    async fn traced_outside(&self, id: u8) -> u64 {
        run() + u64::from(id / 10)
    }

    #[tracing::instrument(skip(self))]
    #[cacheable(cache = "traced", key = id, manager = self.caches)]
    async fn traced_inside(&self, id: u8) -> u64 {
        run() + u64::from(id / 10)
    }
}

#[test]
fn a_trait_object_reads_puts_and_evicts() {
    unscoped(async {
        let database = database().await;
        let mut rows: Box<dyn Repository> = Box::new(database.clone());
        assert_eq!(rows.find("a", (0, 1)).await, Ok(1));
        assert_eq!(rows.find("a", (0, 2)).await, Ok(2));
        assert_eq!(rows.find("a", (0, 1)).await, Ok(1));
        assert_eq!(rows.find("a", (1, 0)).await, Err("acme: a".into()));
        assert_eq!(rows.save("a".into(), 70).await, Ok(70));
        assert_eq!(rows.find("a", (0, 1)).await, Ok(70));
        rows.clear(&database.caches).await;
        assert_eq!(rows.find("a", (0, 1)).await, Ok(3));
    });
}

#[test]
fn a_boxed_method_can_be_traced_or_load_in_the_background() {
    unscoped(async {
        let rows: Arc<dyn Repository> = Arc::new(database().await);
        assert_eq!(
            (rows.detached("a", 1).await, rows.detached("a", 1).await),
            (1, 1)
        );
        assert_eq!(
            (rows.traced_outside(1).await, rows.traced_inside(1).await),
            (2, 2)
        );
        assert_eq!(
            (rows.traced_inside(2).await, rows.traced_outside(2).await),
            (3, 3)
        );
    });
}

#[test]
fn a_boxed_function_has_its_patterns_in_the_implicit_key() {
    #[async_trait(?Send)]
    trait Sums {
        async fn plain(pair: (u64, u64)) -> u64;
        async fn traced(pair: (u64, u64)) -> u64;
    }

    #[async_trait(?Send)]
    impl Sums for () {
        #[cacheable(cache = "plain")]
        async fn plain((a, b): (u64, u64)) -> u64 {
            let sum = Rc::new(a + b);
            yield_now().await;
            *sum + run()
        }

        #[tracing::instrument(skip_all)]
        #[cacheable(cache = "traced")]
        async fn traced((a, b): (u64, u64)) -> u64 {
            a + b + run()
        }
    }

    stage(async |_| {
        for _ in 0..2 {
            assert_eq!(<()>::plain((10, 10)).await, 21);
            assert_eq!(<()>::plain((10, 20)).await, 32);
            assert_eq!(<()>::traced((10, 10)).await, 23);
            assert_eq!(<()>::traced((10, 20)).await, 34);
        }
    });
}
