//! One small service, in either framework.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use actix_web::web;
use cache_core::store::Store;
use cache_core::{CacheManager, Config, ManualClock, cacheable};
use cache_redis::RedisStore;
use cache_tests::server::Server;
use cache_web::http::header::ACCEPT_LANGUAGE;
use cache_web::http::{HeaderValue, StatusCode};
use cache_web::{Cached, Conditions, Monitor, Reply};
use cache_web_tests::{Client, Host};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

const CONFIG: &str = r#"
namespace = "web"
store_timeout = "20s"

[defaults]
l1_ttl = "300s"
l2_ttl = "300s"
jitter = 0.0
"#;

#[derive(Clone, Copy)]
pub(crate) enum Framework {
    Axum,
    Actix,
}

/// Serves `/items/ID/OPTIONS`, where the options name methods of `Cached`, and a monitor.
pub(crate) struct Service {
    host: Host,
    pub(crate) items: Arc<Items>,
    pub(crate) runtime: Runtime,
    clock: ManualClock,
}

pub(crate) struct Items {
    pub(crate) caches: CacheManager,
    pub(crate) price: AtomicU64,
    pub(crate) failing: AtomicBool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Item {
    price: u64,
    weight: f32,
    stock: HashMap<String, HashMap<u8, u8>>,
}

impl Service {
    /// It has no store, and its clock stands still. `settings` go under `[defaults]`.
    pub(crate) fn start(framework: Framework, settings: &str) -> Self {
        Self::new(framework, settings, None, Monitor::new)
    }

    pub(crate) fn on(framework: Framework, redis: &Server) -> Self {
        Self::new(framework, "", Some(redis), Monitor::new)
    }

    pub(crate) fn new(
        framework: Framework,
        settings: &str,
        redis: Option<&Server>,
        monitor: impl FnOnce(&CacheManager) -> Monitor,
    ) -> Self {
        let store = redis.map(|it| Box::new(RedisStore::new(it.url()).unwrap()) as _);
        Self::with_store(framework, settings, store, monitor)
    }

    /// Its clock stands still unless the store is remote.
    pub(crate) fn with_store(
        framework: Framework,
        settings: &str,
        store: Option<Box<dyn Store>>,
        monitor: impl FnOnce(&CacheManager) -> Monitor,
    ) -> Self {
        let (runtime, clock) = (Runtime::new().unwrap(), ManualClock::new());
        let config = Config::from_toml(&format!("{CONFIG}{settings}")).unwrap();
        let builder = CacheManager::builder().config(config);
        let builder = match store {
            Some(store) if store.is_remote() => builder.store(store),
            Some(store) => builder.store(store).clock(clock.clone()),
            None => builder.clock(clock.clone()),
        };
        let items = Arc::new(Items {
            caches: runtime.block_on(builder.build()).unwrap(),
            price: AtomicU64::new(100),
            failing: AtomicBool::new(false),
        });
        Self {
            host: host(framework, Arc::clone(&items), monitor(&items.caches)),
            items,
            runtime,
            clock,
        }
    }

    pub(crate) fn advance(&self, seconds: f64) {
        self.clock.advance(Duration::from_secs_f64(seconds));
    }

    pub(crate) fn reprice(&self, id: u64, price: u64) {
        self.items.price.store(price, SeqCst);
        let evict = self.items.caches.invalidate().key("items", &id);
        self.runtime.block_on(evict.into_future());
    }
}

impl Deref for Service {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.host
    }
}

/// The monitor is at the root, and again under `/admin`.
fn host(framework: Framework, items: Arc<Items>, monitor: Monitor) -> Host {
    const PATH: &str = "/items/{id}/{options}";
    match framework {
        Framework::Axum => {
            let item = move |path: axum::extract::Path<(u64, String)>, conditions| async move {
                items.respond(path.0, conditions).await
            };
            let router = axum::Router::new()
                .route(PATH, axum::routing::any(item))
                .nest("/admin", cache_web::axum::routes(monitor.clone()))
                .merge(cache_web::axum::routes(monitor));
            Host::axum(router)
        }
        Framework::Actix => Host::actix(move |config| {
            let items = Arc::clone(&items);
            let item = move |path: web::Path<(u64, String)>, conditions| {
                let items = Arc::clone(&items);
                async move { items.respond(path.into_inner(), conditions).await }
            };
            config
                .route(PATH, web::to(item))
                .service(web::scope("/admin").configure(cache_web::actix::routes(monitor.clone())))
                .configure(cache_web::actix::routes(monitor.clone()));
        }),
    }
}

impl Items {
    /// There is no item 404, and one that costs nothing is not stored.
    #[cacheable(
        cache = "items",
        key = id,
        tags = [("shelf", 3)],
        unless = |item| item.price == 0,
        manager = self.caches
    )]
    async fn item(&self, id: u64) -> Result<Option<Item>, ()> {
        if self.failing.load(SeqCst) {
            return Err(());
        }
        let shelves = |town| (format!("town {town}"), (0..4).map(|it| (it, it)).collect());
        Ok((id != 404).then(|| Item {
            price: self.price.load(SeqCst),
            weight: 0.1,
            stock: (0..20).map(shelves).collect(),
        }))
    }

    pub(crate) async fn exists(&self, id: u64) -> bool {
        self.item(id).await.unwrap().is_some()
    }

    async fn respond(&self, (id, options): (u64, String), conditions: Conditions) -> Reply {
        let read = conditions.read_mode().scope(self.item(id));
        let Ok(item) = Cached::try_read(read).await else {
            let failure = Cached::read(async { "the origin failed" }).await;
            return failure.status(StatusCode::BAD_GATEWAY).json(&conditions);
        };
        let item = options.split(',').fold(item, |item, option| match option {
            "public" => item.public(),
            "max_age" => item.max_age(Duration::from_secs(10)),
            "shared_max_age" => item.shared_max_age(Duration::from_secs(60)),
            "no_cache" => item.no_cache(),
            "no_store" => item.no_store(),
            "vary" => item.vary(ACCEPT_LANGUAGE).vary("x-tenant".parse().unwrap()),
            _ => item,
        });
        match (item.value(), options.as_str()) {
            (None, _) => item.status(StatusCode::NOT_FOUND).json(&conditions),
            (_, "text") => item
                .map(|item| item.unwrap().price.to_string())
                .body(HeaderValue::from_static("text/plain"), &conditions),
            (_, "not_json") => item.map(|_| HashMap::from([((1, 2), 3)])).json(&conditions),
            _ => item.transpose().unwrap().json(&conditions),
        }
    }
}
