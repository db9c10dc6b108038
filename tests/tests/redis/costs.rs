//! What a plain call costs, in counts that do not depend on the machine.

use cache_core::{CacheManager, Config, cache_evict, cache_put, cacheable};
use cache_redis::RedisStore;
use cache_tests::server::Server;
use tokio::runtime::{Builder, Runtime};

/// No heartbeat falls into a call.
const CONFIG: &str = "namespace = 'shop'\nstore_timeout = '30s'\nheartbeat_interval = '10m'\n\
                      [defaults]\nttl = '10h'\ndegraded_ttl = '1h'";
const CALLS: u64 = 101;

#[cacheable(cache = "prices", key = id, manager = caches)]
async fn price(caches: &CacheManager, id: u64) -> u64 {
    id
}

#[cache_put(cache = "prices", key = id, manager = caches)]
async fn save(caches: &CacheManager, id: u64) -> u64 {
    id
}

#[cache_evict(cache = "prices", key = id, manager = caches)]
async fn delete(caches: &CacheManager, id: u64) {}

struct Cost {
    /// Each is a round trip.
    scripts: u64,
    /// Those that scripts run count too.
    commands: u64,
    /// Those of the Redis client count too.
    allocations: u64,
}

/// A server, and one thread on which all else runs.
struct Scales {
    server: Server,
    runtime: Runtime,
}

impl Scales {
    fn new() -> Self {
        Self {
            server: Server::start(),
            runtime: Builder::new_current_thread().enable_all().build().unwrap(),
        }
    }

    fn instance(&self) -> CacheManager {
        let builder = CacheManager::builder().config(Config::from_toml(CONFIG).unwrap());
        let builder = builder.store(RedisStore::new(self.server.url()).unwrap());
        self.runtime.block_on(builder.build()).unwrap()
    }

    /// The medians over [`CALLS`] keys, which leave out first uses and upkeep.
    fn cost<T>(&self, call: impl AsyncFn(u64) -> T) -> Cost {
        let mut stats = self.server.connect().unwrap();
        let measure = |id| {
            redis::cmd("CONFIG")
                .arg("RESETSTAT")
                .exec(&mut stats)
                .unwrap();
            let allocations = allocation_counter::measure(|| drop(self.runtime.block_on(call(id))));
            let info: String = redis::cmd("INFO")
                .arg("commandstats")
                .query(&mut stats)
                .unwrap();
            let calls = |is_counted: fn(&str) -> bool| {
                let rows = info
                    .lines()
                    .filter_map(|it| it.strip_prefix("cmdstat_")?.split_once(":calls="));
                let counted = rows.filter(|(name, _)| is_counted(name));
                counted
                    .map(|(_, rest)| rest.split(',').next().unwrap().parse::<u64>().unwrap())
                    .sum()
            };
            Cost {
                scripts: calls(|name| name == "evalsha"),
                commands: calls(|name| !name.starts_with("config")),
                allocations: allocations.count_total,
            }
        };
        let costs: Vec<_> = (0..CALLS).map(measure).collect();
        let median = |count: fn(&Cost) -> u64| {
            let mut counts: Vec<_> = costs.iter().map(count).collect();
            counts.sort_unstable();
            counts[counts.len() / 2]
        };
        Cost {
            scripts: median(|it| it.scripts),
            commands: median(|it| it.commands),
            allocations: median(|it| it.allocations),
        }
    }
}

#[track_caller]
fn assert_cost(cost: &Cost, scripts: u64, commands: u64, most_allocations: u64) {
    let Cost { allocations, .. } = cost;
    assert_eq!(
        (cost.scripts, cost.commands),
        (scripts, commands),
        "{allocations}"
    );
    assert!(
        *allocations <= most_allocations,
        "{allocations} allocations"
    );
}

#[test]
fn a_hit_in_redis_is_one_command() {
    let scales = Scales::new();
    let (loader, reader) = (scales.instance(), scales.instance());
    scales.cost(async |id| price(&loader, id).await);
    assert_cost(&scales.cost(async |id| price(&reader, id).await), 0, 1, 45);
    assert_eq!(reader.stats().cache("prices").unwrap().l2_hits, CALLS);
}

#[test]
fn a_miss_is_two_scripts() {
    let scales = Scales::new();
    let caches = scales.instance();
    assert_cost(&scales.cost(async |id| price(&caches, id).await), 2, 6, 98);
}

#[test]
fn a_put_is_two_scripts() {
    let scales = Scales::new();
    let caches = scales.instance();
    assert_cost(&scales.cost(async |id| save(&caches, id).await), 2, 9, 115);
}

#[test]
fn an_evict_is_one_script() {
    let scales = Scales::new();
    let caches = scales.instance();
    assert_cost(&scales.cost(async |id| delete(&caches, id).await), 1, 7, 60);
}

#[cacheable(cache = "lists", key = (), manager = caches, tags = |ids| [..ids.iter().map(|id| ("row", *id))])]
async fn list(caches: &CacheManager) -> Vec<u64> {
    (0..200).collect()
}

#[test]
fn a_reload_after_one_tag_does_not_read_the_stamps_of_the_others() {
    let scales = Scales::new();
    let caches = scales.instance();
    let cost = scales.cost(async |id| {
        caches.invalidate().tag(&("row", id)).await;
        list(&caches).await
    });
    assert_eq!(caches.stats().cache("lists").unwrap().loads, CALLS);
    assert!(cost.commands < 200, "{} commands", cost.commands);
    // The evict, the claim, the tag's new stamp, a heartbeat and the fill.
    assert_eq!(cost.scripts, 5);
}
