//! Fleets on each kind of store, whose cache `rows` writes behind.

use std::any::Any;
use std::sync::Arc;

use cache_core::behind::{Counters, WriteBehind};
use cache_core::store::{InstanceId, Member, Session, Store};
use cache_core::{CacheManager, CacheStats, Clock, Config, MemoryStore};
use cache_redis::RedisStore;
use cache_tests::cluster::Cluster;
use cache_tests::proxy::{Imitation, Proxy};
use cache_tests::sentinel::Sentinels;
use cache_tests::server::Server;

/// Runs each case, an `async fn(Fleet)`, on each store. Time is paused on `MemoryStore`.
macro_rules! everywhere {
    ($($case:ident),+ $(,)?) => {
        everywhere!(@each memory, true, $($case)+);
        everywhere!(@each standalone, false, $($case)+);
        everywhere!(@all sentinel, $($case)+);
        everywhere!(@all cluster, $($case)+);
        everywhere!(@all redis_cloud, $($case)+);
        everywhere!(@all no_time_in_scripts, $($case)+);
    };
    (@each $kind:ident, $paused:tt, $($case:ident)+) => {
        mod $kind {
            $(
                #[tokio::test(start_paused = $paused)]
                async fn $case() {
                    let case = super::$case(crate::fleet::Fleet::$kind());
                    cache_tests::rig::in_time(Box::pin(case)).await;
                }
            )+
        }
    };
    // These take seconds to start, so the cases take turns on one.
    (@all $kind:ident, $($case:ident)+) => {
        mod $kind {
            #[tokio::test]
            async fn every_case_holds() {
                let fleet = crate::fleet::Fleet::$kind();
                $(
                    println!("{}", stringify!($case));
                    let case = super::$case(fleet.in_namespace(stringify!($case)));
                    cache_tests::rig::in_time(Box::pin(case)).await;
                )+
            }
        }
    };
}

#[derive(Clone)]
enum Backend {
    Memory(MemoryStore),
    Redis(String),
}

#[derive(Clone)]
pub(crate) struct Fleet {
    backend: Backend,
    namespace: &'static str,
    clock: Clock,
    keys: Vec<[u8; 32]>,
    _servers: Arc<dyn Any>,
}

impl Fleet {
    pub(crate) fn memory() -> Self {
        Self::new(Backend::Memory(MemoryStore::new()), ())
    }

    pub(crate) fn standalone() -> Self {
        let server = Server::start();
        Self::new(Backend::Redis(server.url()), server)
    }

    pub(crate) fn sentinel() -> Self {
        let sentinels = Sentinels::start();
        Self::new(Backend::Redis(sentinels.url()), sentinels)
    }

    pub(crate) fn cluster() -> Self {
        let cluster = Cluster::start();
        Self::new(Backend::Redis(cluster.url()), cluster)
    }

    pub(crate) fn redis_cloud() -> Self {
        Self::rented(Imitation::REDIS_CLOUD)
    }

    pub(crate) fn no_time_in_scripts() -> Self {
        Self::rented(Imitation::NO_TIME_IN_SCRIPTS)
    }

    fn rented(imitation: Imitation) -> Self {
        let server = imitation.server();
        let proxy = Proxy::imitating(&server, imitation);
        Self::new(Backend::Redis(proxy.url()), (proxy, server))
    }

    pub(crate) fn at(url: String) -> Self {
        Self::new(Backend::Redis(url), ())
    }

    fn new(backend: Backend, servers: impl Any) -> Self {
        Self {
            backend,
            namespace: "shop",
            clock: Clock::default(),
            keys: Vec::new(),
            _servers: Arc::new(servers),
        }
    }

    pub(crate) fn in_namespace(&self, namespace: &'static str) -> Self {
        Self {
            namespace,
            ..self.clone()
        }
    }

    pub(crate) fn with_clock(self, clock: impl Into<Clock>) -> Self {
        Self {
            clock: clock.into(),
            ..self
        }
    }

    /// The same store, for instances whose keys are 32 times each of these bytes.
    pub(crate) fn with_keys(&self, keys: &[u8]) -> Self {
        Self {
            keys: keys.iter().map(|&it| [it; 32]).collect(),
            ..self.clone()
        }
    }

    /// Unless `settings` say otherwise, nothing is flushed until the test asks for it.
    pub(crate) async fn join(&self, settings: &str) -> Node {
        let config = format!(
            "namespace = '{}'\nstore_timeout = '30s'\n\
             [defaults]\nflush_interval = '1h'\nflush_backoff = '1ms'\n\
             flush_timeout = '1m'\ndrain_timeout = '1m'\n\
             [caches.rows]\nwrite_behind = true\n{settings}",
            self.namespace
        );
        let mut builder = CacheManager::builder()
            .config(Config::from_toml(&config).unwrap())
            .clock(self.clock.clone());
        if !self.keys.is_empty() {
            builder = builder.encrypt_with(self.keys.clone());
        }
        let builder = match &self.backend {
            Backend::Memory(store) => builder.store(store.clone()),
            Backend::Redis(url) => builder.store(RedisStore::new(url).unwrap()),
        };
        Node(builder.build().await.unwrap())
    }

    /// A session with no manager on it.
    pub(crate) async fn session(&self) -> Arc<dyn Session> {
        let namespace = Some(self.namespace.into());
        let member = Member::new(namespace, InstanceId(1), self.clock.clone(), Arc::new(drop));
        let session = match &self.backend {
            Backend::Memory(store) => store.open(member).await,
            Backend::Redis(url) => RedisStore::new(url).unwrap().open(member).await,
        };
        let (session, request) = (
            session.unwrap(),
            cache_core::store::HeartbeatRequest::new(1, None),
        );
        let is_up = async || session.heartbeat(request).await.is_ok();
        cache_tests::rig::eventually("the session is up", is_up).await;
        session
    }
}

#[derive(Clone)]
pub(crate) struct Node(pub(crate) CacheManager);

impl Node {
    pub(crate) fn values(&self) -> WriteBehind<char, i64> {
        self.0.cache("rows").write_behind().unwrap()
    }

    pub(crate) fn counters(&self) -> Counters<char> {
        self.0.cache("rows").counters().unwrap()
    }

    pub(crate) async fn set(&self, writes: &[(char, i64)]) {
        for (key, value) in writes {
            self.values().set(key, value).await.unwrap();
        }
    }

    /// What a read gives if the origin has `origin`.
    pub(crate) async fn read(&self, key: char, origin: i64) -> i64 {
        let rows = self.0.cache::<i64>("rows");
        rows.get_or_load(&key, || async { origin }).await
    }

    pub(crate) fn stats(&self) -> CacheStats {
        self.0.stats().cache("rows").unwrap().clone()
    }
}
