//! `reloads [FILTER]` measures what each event on Redis costs the origin.
//!
//! Three instances read 5,000 warm keys that nobody writes, beside 20 evicts a second of other keys.
//! A figure is the origin's loads as a share of those 5,000. FILTER picks events by a part of their name.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::sleep;
use std::time::Duration;

use cache_core::{CacheManager, Config};
use cache_redis::RedisStore;
use cache_tests::cluster::Cluster;
use cache_tests::rig::{millis, seconds};
use cache_tests::sentinel::Sentinels;
use cache_tests::server::{Server, wait_until};
use tokio::runtime::Runtime;

const KEYS: u64 = 5000;

/// No entry expires by itself while an event is measured.
const LASTING: &str = "[defaults]\nl1_ttl = '10m'\nl2_ttl = '1h'";

const RELAXED: &str = "caches.rows = { outage_ttl = '10m', l1_ttl = '30s' }";

const CLEAR: &str = "";
const REPLAY: &str = "after_failover = 'replay'";

type Event = fn(&str) -> u64;

const EVENTS: [(&str, Event); 12] = [
    ("a shard is frozen for 14 s", frozen_shard),
    ("a shard is dead for 14 s, and restarts empty", dead_shard),
    ("kill -9 of a shard with a replica", killed_shard),
    ("CLUSTER FAILOVER of a shard", |config| {
        cluster_failover(config, 1)
    }),
    ("CLUSTER FAILOVER of the control node", |config| {
        cluster_failover(config, 0)
    }),
    ("SENTINEL FAILOVER", sentinel_failover),
    ("a restart with AOF", |config| {
        restart(config, "appendonly yes")
    }),
    ("a restart with a snapshot", |config| {
        restart(config, "save 3600 1")
    }),
    ("a primary gets its first replica", first_replica),
    (
        "11,000 evicts while Redis is frozen for 2 s",
        evicts_while_frozen,
    ),
    ("an outage of 60 s", outage),
    (
        "the same with `outage_ttl`, and an `l1_ttl` of 30 s",
        |config| outage(&format!("{config}\n{RELAXED}")),
    ),
];

fn main() {
    let filter = std::env::args().nth(1).unwrap_or_default();
    println!("| Event | `clear` | `replay` |\n|---|---|---|");
    for (name, event) in EVENTS.into_iter().filter(|it| it.0.contains(&filter)) {
        let [clear, replay] = std::thread::scope(|scope| {
            let runs = [CLEAR, REPLAY].map(|config| scope.spawn(move || event(config)));
            runs.map(|run| run.join().expect("the event can be staged") * 100 / KEYS)
        });
        println!("| {name} | {clear}% | {replay}% |");
    }
}

/// Instances that read and write until they are dropped.
struct Fleet {
    runtime: Runtime,
    instances: Vec<CacheManager>,
    loads: Arc<AtomicU64>,
}

impl Fleet {
    /// Returns once every instance has every key.
    fn warm(url: &str, config: &str) -> Self {
        let (runtime, loads) = (Runtime::new().unwrap(), Arc::<AtomicU64>::default());
        let config =
            Config::from_toml(&format!("namespace = 'shop'\n{config}\n{LASTING}")).unwrap();
        let build = || {
            CacheManager::builder()
                .config(config.clone())
                .store(RedisStore::new(url).unwrap())
                .build()
        };
        let instances: Vec<_> = (0..3).map(|_| runtime.block_on(build()).unwrap()).collect();
        for caches in instances.clone() {
            runtime.block_on(read_all(&caches, &loads));
            let loads = Arc::clone(&loads);
            runtime.spawn(async move {
                loop {
                    read_all(&caches, &loads).await;
                }
            });
        }
        let writers = instances.clone();
        runtime.spawn(async move {
            for (id, caches) in (KEYS..).zip(writers.iter().cycle()) {
                let rows = caches.cache::<u64>("rows");
                tokio::spawn(async move { rows.evict(&id).await });
                tokio::time::sleep(millis(50)).await;
            }
        });
        sleep(seconds(1));
        Self {
            runtime,
            instances,
            loads,
        }
    }

    /// The loads from the start of `event` until all is calm again.
    fn cost_of(&self, event: impl FnOnce()) -> u64 {
        let before = self.loads.load(Relaxed);
        event();
        wait_until("every write is delivered", || {
            self.instances.iter().all(|it| it.health().backlog() == 0)
        });
        let mut seen = u64::MAX;
        wait_until("the loads have stopped", || {
            sleep(seconds(3));
            std::mem::replace(&mut seen, self.loads.load(Relaxed)) == seen
        });
        seen - before
    }
}

/// It takes half a second or more.
async fn read_all(caches: &CacheManager, loads: &AtomicU64) {
    let rows = caches.cache::<u64>("rows");
    let read = async |id| {
        _ = rows
            .get_or_load(&id, async || loads.fetch_add(1, Relaxed))
            .await;
    };
    for first in (0..KEYS).step_by(50) {
        futures_util::future::join_all((first..first + 50).map(&read)).await;
        tokio::time::sleep(millis(4)).await;
    }
}

/// A Cluster with the default node timeout, and the node `offset` places after that of the control keys.
fn cluster(offset: usize) -> (Cluster, usize) {
    let cluster = Cluster::with_config("cluster-node-timeout 15000");
    let control = cluster.owner(cluster.slot("{shop}")).unwrap();
    (cluster, (control + offset) % 3)
}

fn frozen_shard(config: &str) -> u64 {
    let (cluster, node) = cluster(1);
    Fleet::warm(&cluster.url(), config).cost_of(|| {
        cluster.nodes()[node].freeze();
        sleep(seconds(14));
        cluster.nodes()[node].thaw();
    })
}

fn dead_shard(config: &str) -> u64 {
    let (cluster, node) = cluster(1);
    Fleet::warm(&cluster.url(), config).cost_of(|| {
        cluster.nodes()[node].kill();
        sleep(seconds(14));
        cluster.nodes()[node].restart();
    })
}

fn killed_shard(config: &str) -> u64 {
    let (mut cluster, node) = cluster(1);
    let replica = cluster.add_replica(node);
    Fleet::warm(&cluster.url(), config).cost_of(|| {
        cluster.nodes()[node].kill();
        wait_until("the replica takes over", || {
            cluster.nodes()[replica].is_primary()
        });
    })
}

fn cluster_failover(config: &str, offset: usize) -> u64 {
    let (mut cluster, node) = cluster(offset);
    let replica = cluster.add_replica(node);
    Fleet::warm(&cluster.url(), config).cost_of(|| {
        cluster.nodes()[replica].run(&["CLUSTER", "FAILOVER"]);
        wait_until("the replica takes over", || {
            cluster.nodes()[replica].is_primary()
        });
    })
}

fn sentinel_failover(config: &str) -> u64 {
    let sentinels = Sentinels::start();
    Fleet::warm(&sentinels.url(), config).cost_of(|| sentinels.switch_over())
}

fn restart(config: &str, persistence: &str) -> u64 {
    let server = Server::with_config(persistence);
    Fleet::warm(&server.url(), config).cost_of(|| {
        _ = server.try_command::<()>(&["SHUTDOWN"]);
        server.restart_from_snapshot();
    })
}

fn first_replica(config: &str) -> u64 {
    let (primary, replica) = (Server::start(), Server::start());
    Fleet::warm(&primary.url(), config).cost_of(|| {
        replica.run(&["REPLICAOF", "127.0.0.1", &primary.port().to_string()]);
        wait_until("the replica is in step", || replica.follows(&primary));
    })
}

fn evicts_while_frozen(config: &str) -> u64 {
    let server = Server::start();
    let fleet = Fleet::warm(&server.url(), config);
    fleet.cost_of(|| {
        server.freeze();
        for first in (1_000_000..1_011_000).step_by(100) {
            let rows = fleet.instances[0].cache::<u64>("rows");
            fleet
                .runtime
                .spawn(async move { rows.evict_many(first..first + 100).await });
        }
        sleep(seconds(2));
        server.thaw();
    })
}

/// Also prints the loads of each second.
fn outage(config: &str) -> u64 {
    let server = Server::start();
    let fleet = Fleet::warm(&server.url(), config);
    fleet.cost_of(|| {
        server.freeze();
        let in_a_second = |_| {
            let before = fleet.loads.load(Relaxed);
            sleep(Duration::from_secs(1));
            fleet.loads.load(Relaxed) - before
        };
        eprintln!(
            "loads in each second: {:?}",
            (0..60).map(in_a_second).collect::<Vec<_>>()
        );
        server.thaw();
    })
}
