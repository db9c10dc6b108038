//! Managers that share a store and an origin.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use cache_core::{CacheManager, Config, Delivery, State};
use cache_redis::RedisStore;
use tokio::task::JoinSet;

use crate::instance::{eventually, until};

/// Nothing expires within a test, so a value that is gone was invalidated.
const CONFIG: &str = r#"
namespace = "shop"
store_timeout = "10s"

[defaults]
l1_ttl = "1h"
l2_ttl = "1h"
"#;

pub(crate) const KEYS: u32 = 40;

/// The traffic writes only to the keys below this one.
pub(crate) const FIRST_QUIET_KEY: u32 = 20;

struct Origin {
    versions: Vec<AtomicU64>,
    loads: AtomicU64,
}

#[derive(Clone)]
pub(crate) struct Service {
    pub(crate) caches: CacheManager,
    origin: Arc<Origin>,
}

impl Service {
    pub(crate) async fn read(&self, id: u32) -> u64 {
        let products = self.caches.cache::<u64>("products");
        let load = || async {
            self.origin.loads.fetch_add(1, SeqCst);
            let version = self.version(id);
            tokio::task::yield_now().await;
            Ok::<_, Infallible>(version)
        };
        let Ok(version) = products.get_or_load(&id, load).await;
        version
    }

    pub(crate) async fn update(&self, id: u32) -> Delivery {
        self.origin.versions[id as usize].fetch_add(1, SeqCst);
        self.caches.cache::<u64>("products").evict(&id).await
    }

    fn version(&self, id: u32) -> u64 {
        self.origin.versions[id as usize].load(SeqCst)
    }

    async fn wait_until_healthy(&self) {
        until("the manager is healthy", || {
            let health = self.caches.health();
            health.state() == State::Healthy && health.backlog() == 0
        })
        .await;
    }

    /// Waits until its writes reach every node again, and none is queued.
    pub(crate) async fn recovers(&self) {
        // Keys that nobody reads, so as to mend nothing.
        let spare = self.caches.cache::<u64>("spare");
        for id in 0..FIRST_QUIET_KEY {
            eventually("an evict is applied", async || {
                (spare.evict(&id).await == Delivery::Applied).then_some(())
            })
            .await;
        }
        self.wait_until_healthy().await;
    }

    async fn follow(&self, id: u32) {
        eventually("the instance serves the latest version", async || {
            (self.read(id).await == self.version(id)).then_some(())
        })
        .await;
    }
}

pub(crate) struct Fleet {
    pub(crate) services: [Service; 2],
    store: RedisStore,
    config: &'static str,
}

async fn join(store: &RedisStore, config: &str, origin: &Arc<Origin>) -> Service {
    let builder =
        CacheManager::builder().config(Config::from_toml(&format!("{config}\n{CONFIG}")).unwrap());
    let caches = builder.store(store.clone()).build().await.unwrap();
    let origin = origin.clone();
    let service = Service { caches, origin };
    service.wait_until_healthy().await;
    service
}

impl Fleet {
    pub(crate) async fn start(store: RedisStore) -> Self {
        Self::with_config(store, "").await
    }

    /// `config` has lines for the top of the file.
    pub(crate) async fn with_config(store: RedisStore, config: &'static str) -> Self {
        let origin = Arc::new(Origin {
            versions: (0..KEYS).map(|_| AtomicU64::new(0)).collect(),
            loads: AtomicU64::new(0),
        });
        let services = [
            join(&store, config, &origin).await,
            join(&store, config, &origin).await,
        ];
        Self {
            services,
            store,
            config,
        }
    }

    pub(crate) async fn at(url: &str) -> Self {
        Self::start(RedisStore::new(url).unwrap()).await
    }

    /// An instance with an empty L1, which shows what Redis holds.
    pub(crate) async fn newcomer(&self) -> Service {
        join(&self.store, self.config, &self.services[0].origin).await
    }

    pub(crate) fn loads(&self) -> u64 {
        self.services[0].origin.loads.load(SeqCst)
    }

    pub(crate) async fn read_all(&self) {
        for service in &self.services {
            for id in 0..KEYS {
                service.read(id).await;
            }
        }
    }

    /// One load serves both instances, and an update on one reaches the other.
    pub(crate) async fn assert_coherent(&self) {
        self.read_all().await;
        assert_eq!(self.loads(), u64::from(KEYS));
        assert_eq!(self.services[0].update(1).await, Delivery::Applied);
        self.services[1].follow(1).await;
    }

    /// Waits until writes reach Redis again, and then finds no old version anywhere.
    pub(crate) async fn assert_current(&self) {
        for service in &self.services {
            service.recovers().await;
        }
        for id in 0..KEYS {
            for service in &self.services {
                service.follow(id).await;
            }
        }
        let newcomer = self.newcomer().await;
        for id in 0..KEYS {
            assert_eq!(newcomer.read(id).await, newcomer.version(id), "key {id}");
        }
    }

    /// Reads and updates on both instances, until stopped.
    pub(crate) fn traffic(&self, keys: Range<u32>) -> Traffic {
        let mut traffic = Traffic::default();
        for (seed, service) in (0..4).zip(self.services.iter().cycle()) {
            let (service, tally, keys) = (service.clone(), traffic.tally.clone(), keys.clone());
            traffic.callers.spawn(async move {
                let mut random = fastrand::Rng::with_seed(seed);
                while !tally.stop.load(SeqCst) {
                    service.read(random.u32(keys.clone())).await;
                    let id = random.u32(keys.clone());
                    let written = service.version(id) + 1;
                    service.update(id).await;
                    let stale = service.read(id).await < written;
                    tally.stale.fetch_add(stale.into(), SeqCst);
                    tally.rounds.fetch_add(1, SeqCst);
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            });
        }
        traffic
    }
}

#[derive(Default)]
struct Tally {
    stop: AtomicBool,
    rounds: AtomicU64,
    stale: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Traffic {
    callers: JoinSet<()>,
    tally: Arc<Tally>,
}

impl Traffic {
    pub(crate) async fn let_run(&self) {
        let rounds = || self.tally.rounds.load(SeqCst);
        let enough = rounds() + 20;
        until("more calls have been made", || rounds() >= enough).await;
    }

    /// Says how many reads missed their own instance's write.
    pub(crate) async fn stop(self) -> u64 {
        self.let_run().await;
        self.tally.stop.store(true, SeqCst);
        self.callers.join_all().await;
        self.tally.stale.load(SeqCst)
    }
}
