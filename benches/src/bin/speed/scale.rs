//! The cost of a call at ten times the keys, the tasks and the instances.

use cache_benches::bench::{Bench, moka};
use cache_benches::product::Product;
use cache_benches::race::{Outcome, Race};
use cache_core::{CacheManager, cacheable};

use crate::l1::Traffic;
use crate::l2::{KEYS, Raw, cold, product};
use crate::writes::{delete, each};

#[cacheable(cache = "numbers", key = id, manager = caches)]
async fn number(caches: &CacheManager, id: u64) -> u64 {
    id
}

pub fn run(bench: &Bench) -> Vec<Outcome> {
    for keys in [10_000, 100_000] {
        let capacity = 2 * u64::from(keys);
        let caches = bench.instance(&format!("l1_max_entries = {capacity}"));
        let (raw, traffic) = (moka(capacity), Traffic::zipf(1, keys));
        (0..keys.into()).for_each(|id| raw.insert(id, id));
        Race::new(format!("L1 hit, Zipf over {keys} keys"))
            .with("moka", || traffic.time(bench, async |id| raw.get(&id)))
            .with(crate::OURS, || {
                traffic.time(bench, |id| number(&caches, id))
            })
            .run();
        bench.run(caches.shutdown());
    }

    let among = |instances, work: &dyn Fn() -> f64| {
        let others: Vec<_> = (1..instances).map(|_| bench.instance("")).collect();
        for other in &others {
            bench.run(product(other.clone(), u64::MAX));
        }
        let cost = work();
        for other in others {
            bench.run(other.shutdown());
        }
        cost
    };
    let hits = |tasks, keys| cold(bench, "", (tasks, keys), product);
    Race::new("L2 hit")
        .with("64 tasks, 2 instances", || among(2, &|| hits(64, KEYS)))
        .with("640 tasks", || among(2, &|| hits(640, KEYS)))
        .with("20 instances", || among(20, &|| hits(64, KEYS)))
        .run();

    for keys in [KEYS, 10 * KEYS] {
        let raw = Raw::fill(bench, 200, keys, |_, id| Product::new(id));
        let read = move |caches, id| product(caches, keys + id);
        Race::new(format!("L2 hit, 64 tasks, {keys} keys"))
            .with("fred", || raw.get((64, keys)))
            .with(crate::OURS, || cold(bench, "", (64, keys), read))
            .run();
    }

    let caches = bench.instance("");
    Race::new("An evict, 64 tasks, with every instance on this machine")
        .with("2 instances", || {
            among(2, &|| each(bench, &caches, 64, delete))
        })
        .with("20 instances", || {
            among(20, &|| each(bench, &caches, 64, delete))
        })
        .run();
    bench.run(caches.shutdown());
    Vec::new()
}
