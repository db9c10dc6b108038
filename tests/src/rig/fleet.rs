//! A store, an origin, and the instances that share them.

use std::sync::Arc;
use std::time::Duration;

use cache_core::{CacheManager, Clock, Config, ManualClock, MemoryStore, State};
use cache_redis::RedisStore;

use super::{Instance, Logs, Origin, Tap, eventually, millis, seconds};
use crate::proxy::Proxy;
use crate::server::Server;

/// Makes instances that share a store and an origin.
#[derive(Debug)]
pub struct Fleet {
    /// The rows that its instances cache.
    pub origin: Origin,
    /// What its instances log.
    pub logs: Logs,
    backend: Backend,
    clock: Clock,
    store_timeout: Duration,
}

#[derive(Debug)]
enum Backend {
    None,
    Memory(MemoryStore),
    Redis(Server),
}

#[expect(clippy::missing_panics_doc, reason = "a panic fails the test")]
impl Fleet {
    /// No store: each instance has only L1.
    #[must_use]
    pub fn local() -> Self {
        Self::new(Backend::None, millis(250))
    }

    /// A [`MemoryStore`].
    #[must_use]
    pub fn memory() -> Self {
        Self::new(Backend::Memory(MemoryStore::new()), millis(250))
    }

    /// A server of its own, which each instance reaches through its own proxy. The store timeout is
    /// so long that a loaded machine does not pass for an outage.
    #[must_use]
    pub fn redis() -> Self {
        Self::new(Backend::Redis(Server::start()), seconds(20))
    }

    fn new(backend: Backend, store_timeout: Duration) -> Self {
        Self {
            origin: Origin::default(),
            logs: Logs::capture(),
            backend,
            clock: Clock::default(),
            store_timeout,
        }
    }

    /// Sets the store timeout of the instances to come.
    pub fn set_store_timeout(&mut self, timeout: Duration) {
        self.store_timeout = timeout;
    }

    /// Gives the instances to come a clock that only the test moves.
    pub fn stop_clock(&mut self) -> ManualClock {
        let clock = ManualClock::new();
        self.clock = clock.clone().into();
        clock
    }

    /// The config of the namespace `shop`, with this TOML after `[defaults]`.
    #[must_use]
    pub fn config(&self, defaults: &str) -> Config {
        let config = Config::from_toml(&format!("[defaults]\n{defaults}")).unwrap();
        config.namespace("shop").store_timeout(self.store_timeout)
    }

    /// A healthy instance with [`Fleet::config`].
    pub async fn join(&self, defaults: &str) -> Instance {
        self.join_with(self.config(defaults)).await
    }

    /// Several healthy instances with [`Fleet::config`].
    pub async fn join_all<const N: usize>(&self, defaults: &str) -> [Instance; N] {
        let mut instances = Vec::new();
        for _ in 0..N {
            instances.push(self.join(defaults).await);
        }
        instances.try_into().unwrap()
    }

    /// A healthy instance with any config.
    pub async fn join_with(&self, config: Config) -> Instance {
        let instance = self.build(config, Tap::default()).await;
        let healthy = async || instance.state() == State::Healthy;
        eventually("a new instance is healthy", healthy).await;
        instance
    }

    /// An instance as `build()` returns it.
    pub async fn build(&self, config: Config, tap: Tap) -> Instance {
        let builder = CacheManager::builder().config(config);
        let builder = builder.clock(self.clock.clone());
        let (builder, proxy) = match &self.backend {
            Backend::None => (builder, None),
            Backend::Memory(store) => (builder.store(tap.on(store.clone())), None),
            Backend::Redis(server) => {
                let proxy = Proxy::start(server);
                let store = RedisStore::new(proxy.url()).unwrap();
                (builder.store(tap.on(store)), Some(Arc::new(proxy)))
            }
        };
        Instance {
            caches: builder.build().await.unwrap(),
            origin: self.origin.clone(),
            tap,
            proxy,
        }
    }

    /// The server of a `redis` fleet.
    #[must_use]
    pub fn server(&self) -> &Server {
        match &self.backend {
            Backend::Redis(server) => server,
            _ => panic!("this fleet has no server"),
        }
    }

    /// Makes the store forget everything, and tells nobody.
    pub fn flush(&self) {
        match &self.backend {
            Backend::Memory(store) => store.wipe(),
            _ => self.server().run(&["FLUSHALL"]),
        }
    }

    /// What L2 holds for a row, as a new instance finds it.
    pub async fn in_l2(&self, id: u64) -> Option<u64> {
        let visitor = self.join("").await;
        let found = visitor.peek(id).await;
        visitor.caches.shutdown().await;
        found
    }
}
