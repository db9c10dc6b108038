//! A runtime and a Redis server, and the contenders set up on them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use amalgam::provider::{PostcardSerializer, RedisBackplane, RedisDistributedCache};
use cache_core::{CacheManager, Config, Value};
use cache_redis::RedisStore;
use cached::AsyncRedisCache;
use fred::prelude::{Builder, Client, ClientLike};
use multi_tier_cache::{InvalidationConfig, L1Cache, L2Cache, MokaCacheConfig};
use tokio::runtime::{Handle, Runtime};

use crate::server::Server;

/// Every contender has a TTL, and no entry reaches it.
pub const TTL: Duration = Duration::from_secs(3600);

pub struct Bench {
    pub runtime: Runtime,
    pub redis: Server,
}

impl Bench {
    pub fn start() -> Self {
        Self {
            runtime: Runtime::new().expect("a runtime"),
            redis: Server::start(),
        }
    }

    pub fn run<F: Future>(&self, future: F) -> F::Output {
        self.runtime.block_on(future)
    }

    /// Runs `future` on a worker, as a service's requests do.
    pub fn in_task<F: Future<Output: Send> + Send + 'static>(&self, future: F) -> F::Output {
        self.run(self.runtime.spawn(future)).expect("a benchmark")
    }

    /// Shares the calls `0..calls` among `tasks`, and gives the nanoseconds per call.
    pub fn time<F: Future<Output: Send> + Send>(
        &self,
        tasks: usize,
        calls: u64,
        call: impl Fn(u64) -> F + Clone + Send + 'static,
    ) -> f64 {
        let start = Instant::now();
        let spawn = |first| {
            let call = call.clone();
            self.runtime.spawn(async move {
                for number in (first as u64..calls).step_by(tasks) {
                    std::hint::black_box(call(number).await);
                }
            })
        };
        let all = futures_util::future::try_join_all((0..tasks).map(spawn));
        self.run(all).expect("a benchmark");
        start.elapsed().as_nanos() as f64 / calls as f64
    }

    /// An instance on Redis. `defaults` are lines of its config's `[defaults]`.
    pub fn instance(&self, defaults: &str) -> CacheManager {
        self.instance_on(self.runtime.handle(), defaults)
    }

    pub fn instance_on(&self, runtime: &Handle, defaults: &str) -> CacheManager {
        Self::instance_at(&self.redis.url(), runtime, defaults)
    }

    pub fn instance_at(url: &str, runtime: &Handle, defaults: &str) -> CacheManager {
        runtime
            .block_on(Self::builder(url, defaults).build())
            .expect("an instance")
    }

    pub fn builder(url: &str, defaults: &str) -> cache_core::CacheManagerBuilder {
        let config = format!(
            "namespace = 'bench'\nstore_timeout = '10s'\n\
             [defaults]\nl1_ttl = '1h'\nl2_ttl = '1h'\n{defaults}"
        );
        CacheManager::builder()
            .config(Config::from_toml(&config).expect("a config"))
            .store(RedisStore::new(url).expect("a URL"))
    }

    pub fn fred(&self) -> Client {
        let config = fred::prelude::Config::from_url(&self.redis.url()).expect("a URL");
        let client = Builder::from_config(config)
            .with_connection_config(|it| it.tcp.nodelay = Some(true))
            .build()
            .expect("a client");
        self.run(client.init()).expect("a connection");
        client
    }

    pub fn multi_tier(&self, capacity: u64) -> Arc<multi_tier_cache::CacheManager> {
        let url = self.redis.url();
        let l1 = L1Cache::new(MokaCacheConfig {
            max_capacity: capacity,
            time_to_live: TTL,
            time_to_idle: TTL,
        });
        let manager = multi_tier_cache::CacheManager::new_with_invalidation(
            Arc::new(l1.expect("an L1")),
            Arc::new(self.run(L2Cache::with_url(&url)).expect("an L2")),
            &url,
            InvalidationConfig::default(),
        );
        Arc::new(self.run(manager).expect("multi-tier-cache"))
    }

    /// `cached`'s Redis store, which has no first level.
    pub fn cached<V: Value>(&self, url: &str) -> AsyncRedisCache<u64, V> {
        let store = AsyncRedisCache::builder("cached")
            .ttl(TTL)
            .connection_string(url);
        self.run(store.build()).expect("cached's store")
    }

    /// With both levels and its backplane, and otherwise its defaults.
    pub fn amalgam<V: Value>(&self, capacity: u64) -> amalgam::Cache<V> {
        let build = async {
            let url = self.redis.url();
            amalgam::Cache::builder()
                .distributed(Arc::new(RedisDistributedCache::connect(&url).await?))
                .serializer(Arc::new(PostcardSerializer))
                .backplane(Arc::new(RedisBackplane::connect(&url).await?))
                .max_capacity(capacity)
                .default_options(amalgam::EntryOptions::new(TTL))
                .try_build_ready()
                .await
        };
        self.run(build).expect("amalgam-cache")
    }

    /// It ships no Redis level.
    pub fn cachet<V: Value>(&self, capacity: u64) -> cachet::Cache<u64, V> {
        let _runtime = self.runtime.enter();
        cachet::Cache::builder::<u64, V>(tick::Clock::new_tokio())
            .memory_with(|it| it.max_capacity(capacity))
            .ttl(TTL)
            .stampede_protection()
            .build()
    }

    /// Empties Redis. No instance may be running.
    pub fn flush(&self) {
        self.redis.run(&["FLUSHALL"]);
    }
}

pub fn moka<V: Clone + Send + Sync + 'static>(capacity: u64) -> moka::sync::Cache<u64, V> {
    moka::sync::Cache::builder()
        .max_capacity(capacity)
        .time_to_live(TTL)
        .build()
}

/// Reads through amalgam-cache, with a load that takes no time.
pub async fn amalgam_read<V: Value>(
    cache: &amalgam::Cache<V>,
    (prefix, id): (&str, u64),
    load: fn(u64) -> V,
) -> V {
    let load = amalgam::source::factory(move |context| async move {
        Ok::<_, amalgam::FactoryError>(context.value(load(id)))
    });
    let value = cache.get_or_set(format!("{prefix}:{id}"), load);
    value.await.expect("a value")
}
