//! An instance of the service that is operated.

use std::future::ready;

use cache_core::{CacheManager, Config, Level, State, with_info};
use cache_redis::{RedisStore, RedisStoreBuilder};
use cache_tests::rig::eventually;
use cache_tests::server::Server;

use crate::program::Cachectl;

pub(crate) const CONTROL: &str = "shop:{shop}:control";

/// Nothing expires or times out on a loaded machine, so only a write can end an entry.
const CONFIG: &str = "
    namespace = 'shop'
    store_timeout = '1m'
    [defaults]
    ttl = '1h'
    l1_ttl = '1h'
    negative_ttl = '1h'
    degraded_ttl = '1h'";

pub(crate) struct Service {
    pub(crate) caches: CacheManager,
}

/// The service's config, in which `toml` follows `[defaults]`.
pub(crate) fn config(toml: &str) -> Config {
    Config::from_toml(&format!("{CONFIG}\n{toml}")).unwrap()
}

/// A server with one instance on it.
pub(crate) async fn shop(config: &str) -> (Server, Service, Cachectl) {
    let server = Server::start();
    let service = Service::at(&server.url(), config).await;
    age_namespace(&server);
    let cachectl = Cachectl::at(&server.url());
    (server, service, cachectl)
}

/// Backdates the epoch, since a write waits until that is two seconds old.
pub(crate) fn age_namespace(server: &Server) {
    server.run(&["HINCRBY", CONTROL, "born", "-3000000"]);
}

impl Service {
    pub(crate) async fn at(url: &str, config: &str) -> Self {
        Self::on(RedisStore::builder(url), config).await
    }

    pub(crate) async fn on(store: RedisStoreBuilder, toml: &str) -> Self {
        Self::with_config(store, config(toml)).await
    }

    pub(crate) async fn with_config(store: RedisStoreBuilder, config: Config) -> Self {
        let builder = CacheManager::builder()
            .config(config)
            .store(store.build().unwrap());
        let caches = builder.build().await.unwrap();
        eventually("it is healthy", async || {
            caches.health().state() == State::Healthy
        })
        .await;
        Self { caches }
    }

    /// Reads `products acme:ID`, whose tag is `shelf:ID`, and whose row in the database is `row`.
    pub(crate) async fn read(&self, id: u64, row: &str) -> String {
        let products = self
            .caches
            .cache::<String>("products")
            .with_tag(&("shelf", id));
        products
            .get_or_load(&("acme", id), || ready(row.to_owned()))
            .await
    }

    /// Reads until L1 gives `row`.
    pub(crate) async fn warm(&self, id: u64, row: &str) {
        eventually(&format!("L1 has {row}"), async || {
            let (value, info) = with_info(self.read(id, row)).await;
            value == row && info.unwrap().level() == Level::L1
        })
        .await;
    }
}
