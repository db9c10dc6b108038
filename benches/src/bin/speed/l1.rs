//! Hits in the process. The instance is on Redis all the while, with its heartbeat and its counts.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

use cache_benches::bench::{Bench, TTL, amalgam_read, moka};
use cache_benches::product::Product;
use cache_benches::race::{Outcome, Race};
use cache_core::{CacheManager, cacheable, with_info};
use cached::macros::concurrent_cached;
use multi_tier_cache::CacheStrategy;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::Zipf;
use tokio::runtime::Handle;

use crate::OURS;

const KEYS: u32 = 10_000;
const CAPACITY: u64 = 20_000;
const CALLS: usize = 200_000;

#[cacheable(cache = "numbers")]
async fn number(id: u64) -> u64 {
    id
}

#[cacheable(cache = "products")]
async fn product(id: u64) -> Product {
    Product::new(id)
}

#[cacheable(cache = "tagged", key = id, tags = [("shelf", id % 100)])]
async fn tagged(id: u64) -> u64 {
    id
}

#[cacheable(cache = "strict", key = id, consistency = "strict", manager = caches)]
async fn strict(caches: &CacheManager, id: u64) -> u64 {
    id
}

/// The same as `number`, but filled when `audited` is, so that the heap favours neither.
#[cacheable(cache = "unaudited")]
async fn unaudited(id: u64) -> u64 {
    id
}

#[cacheable(cache = "audited", audit = 0.001)]
async fn audited(id: u64) -> u64 {
    id
}

#[cacheable(cache = "checked", audit = 1)]
async fn always_audited(id: u64) -> u64 {
    id
}

#[cacheable(cache = "tenants")]
async fn of_tenant(tenant: &str, id: u64) -> u64 {
    id + tenant.len() as u64
}

/// Runs `body` as its load, every time.
#[cacheable(cache = "outer", key = 0, unless = |_| true)]
async fn outer(body: impl Future<Output = f64>) -> f64 {
    body.await
}

#[cacheable(cache = "numbers", key = id, manager = caches)]
async fn number_of(caches: &CacheManager, id: u64) -> u64 {
    id
}

#[concurrent_cached(max_size = 20_000, ttl_secs = 3600)]
async fn cached_number(id: u64) -> u64 {
    id
}

#[concurrent_cached(max_size = 20_000, ttl_secs = 3600)]
async fn cached_product(id: u64) -> Product {
    Product::new(id)
}

#[cacheable(cache = "numbers", key = id)]
fn blocking_number(id: u64) -> u64 {
    id
}

#[cacheable(cache = "numbers", key = id)]
async fn awaited_number(id: u64) -> u64 {
    id
}

#[concurrent_cached(max_size = 20_000, ttl_secs = 3600)]
fn cached_blocking_number(id: u64) -> u64 {
    id
}

/// The keys that each thread asks for.
pub struct Traffic(Vec<Vec<u32>>);

impl Traffic {
    pub fn zipf(threads: usize, keys: u32) -> Self {
        let zipf = Zipf::new(f64::from(keys), 0.99).expect("a distribution");
        Self::drawn(threads, |random| random.sample(zipf) as u32 - 1)
    }

    fn drawn(threads: usize, draw: impl Fn(&mut StdRng) -> u32) -> Self {
        let mut random = StdRng::seed_from_u64(7);
        let mut keys = |_| (0..CALLS).map(|_| draw(&mut random)).collect();
        Self((0..threads).map(&mut keys).collect())
    }

    /// The nanoseconds that a call takes its thread, while the others call too.
    pub fn time<T>(&self, bench: &Bench, call: impl AsyncFn(u64) -> T + Sync) -> f64 {
        let ready = Barrier::new(self.0.len());
        let pass = async |keys: &[u32]| {
            ready.wait();
            time_each(keys, &call).await
        };
        let twice = |keys| {
            bench.run(pass(keys));
            bench.run(pass(keys))
        };
        std::thread::scope(|scope| {
            let threads = self.0.iter().map(|keys| scope.spawn(|| twice(keys)));
            let threads: Vec<_> = threads.collect();
            let costs = threads.into_iter().map(|it| it.join().expect("a thread"));
            costs.sum::<f64>() / self.0.len() as f64
        })
    }
}

async fn time_each<T>(keys: &[u32], call: impl AsyncFn(u64) -> T) -> f64 {
    let start = Instant::now();
    for &key in keys {
        black_box(call(key.into()).await);
    }
    start.elapsed().as_nanos() as f64 / keys.len() as f64
}

/// A runtime of the kind that actix-web has, which a thread of its own keeps running.
fn single_threaded_runtime() -> Handle {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().expect("a runtime");
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
}

pub fn run(bench: &Bench) -> Vec<Outcome> {
    let settings = format!("l1_max_entries = {CAPACITY}");
    let caches = bench.instance(&settings);
    caches.install().expect("the only installed manager");
    let (numbers, products) = (moka(CAPACITY), moka(CAPACITY));
    for id in 0..KEYS.into() {
        numbers.insert(id, id);
        products.insert(id, Product::new(id));
    }
    let peer = bench.multi_tier(2 * CAPACITY);
    let peer_number = async |id| {
        let (key, load) = (format!("n:{id}"), || async move { Ok(id) });
        let found = peer.get_or_compute_typed(&key, CacheStrategy::Custom(TTL), load);
        found.await.expect("a number")
    };
    let peer_product = async |id| {
        let (key, load) = (format!("p:{id}"), || async move { Ok(Product::new(id)) });
        let found = peer.get_or_compute_typed(&key, CacheStrategy::Custom(TTL), load);
        found.await.expect("a product")
    };

    let amalgam = (bench.amalgam(CAPACITY), bench.amalgam(CAPACITY));
    let amalgam_number = async |id| amalgam_read(&amalgam.0, ("n", id), |id| id).await;
    let amalgam_product = async |id| amalgam_read(&amalgam.1, ("p", id), Product::new).await;
    let cachet = (bench.cachet(CAPACITY), bench.cachet(CAPACITY));
    let cachet_number = async |id| cachet.0.get_or_insert(&id, || async move { id }).await;
    let cachet_product = async |id| {
        let load = || async move { Product::new(id) };
        cachet.1.get_or_insert(&id, load).await
    };

    let of_numbers = |title: &str, traffic: Traffic| {
        Race::new(title)
            .with("moka", || traffic.time(bench, async |id| numbers.get(&id)))
            .with(OURS, || traffic.time(bench, number))
            .with("cached", || traffic.time(bench, cached_number))
            .with("multi-tier-cache", || traffic.time(bench, peer_number))
            .with("amalgam-cache", || traffic.time(bench, amalgam_number))
            .with("cachet", || traffic.time(bench, cachet_number))
            .run()
    };
    let uniform = Traffic::drawn(1, |random| random.random_range(0..KEYS));
    let charted = vec![
        of_numbers("L1 hit, Zipf, 1 thread", Traffic::zipf(1, KEYS)),
        of_numbers("L1 hit, Zipf, 2 threads", Traffic::zipf(2, KEYS)),
        of_numbers("L1 hit, one key, 2 threads", Traffic::drawn(2, |_| 7)),
        Race::new("L1 hit, uniform, 200-byte struct")
            .with("moka", || uniform.time(bench, async |id| products.get(&id)))
            .with(OURS, || uniform.time(bench, product))
            .with("cached", || uniform.time(bench, cached_product))
            .with("multi-tier-cache", || uniform.time(bench, peer_product))
            .with("amalgam-cache", || uniform.time(bench, amalgam_product))
            .with("cachet", || uniform.time(bench, cachet_product))
            .run(),
    ];

    let (zipf, handle) = (Traffic::zipf(1, KEYS), caches.cache::<u64>("handle"));
    let timeless = moka::sync::Cache::new(CAPACITY);
    (0..KEYS.into()).for_each(|id: u64| timeless.insert(id, id));
    let by_handle = async |id| handle.get_or_load(&id, async || id).await;
    let single_threaded = bench.instance_on(&single_threaded_runtime(), &settings);
    Race::new("L1 hit, Zipf, 1 thread, by kind of cache")
        .with("moka", || zipf.time(bench, async |id| numbers.get(&id)))
        .with("plain", || zipf.time(bench, number))
        .with("moka without a TTL", || {
            zipf.time(bench, async |id| timeless.get(&id))
        })
        .with("inside with_info", || {
            zipf.time(bench, |id| with_info(number(id)))
        })
        .with("inside another load", || {
            bench.run(outer(async {
                time_each(&zipf.0[0], number).await;
                time_each(&zipf.0[0], number).await
            }))
        })
        .with("on a single-threaded runtime", || {
            zipf.time(bench, |id| number_of(&single_threaded, id))
        })
        .with("typed handle", || zipf.time(bench, by_handle))
        .with("key of a tenant and an id", || {
            zipf.time(bench, |id| of_tenant("acme", id))
        })
        .with("one tag", || zipf.time(bench, tagged))
        .with("strict", || zipf.time(bench, |id| strict(&caches, id)))
        .run();

    for threads in [1, 2] {
        let zipf = Traffic::zipf(threads, KEYS);
        Race::new(format!("L1 hit of a plain fn, Zipf, {threads} thread(s)"))
            .with("async fn", || zipf.time(bench, awaited_number))
            .with("plain fn", || {
                zipf.time(bench, async |id| blocking_number(id))
            })
            .with("cached, plain fn", || {
                zipf.time(bench, async |id| cached_blocking_number(id))
            })
            .run();
    }

    Race::new("L1 hit, Zipf, 1 thread, with the audit")
        .with("off", || zipf.time(bench, unaudited))
        .with("audit = 0.001", || zipf.time(bench, audited))
        .with("audit = 1", || zipf.time(bench, always_audited))
        .run();

    for (name, stats) in caches.stats().caches() {
        assert!(stats.loads <= KEYS.into(), "{name} did not hit");
    }
    bench.run(async {
        caches.shutdown().await;
        single_threaded.shutdown().await;
        amalgam.0.shutdown().await.expect("a shutdown");
        amalgam.1.shutdown().await.expect("a shutdown");
    });
    charted
}
