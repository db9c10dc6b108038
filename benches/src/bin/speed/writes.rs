//! Misses and writes, beside one `SET` of a new key.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use cache_benches::bench::Bench;
use cache_benches::product::Product;
use cache_benches::race::{Outcome, Race};
use cache_core::{CacheManager, cache_evict, cache_put};

use crate::l2::{Raw, product};

const CALLS: u64 = 2000;

#[cache_put(cache = "products", key = id, manager = caches)]
async fn save(caches: CacheManager, id: u64) -> Product {
    Product::new(id)
}

#[cache_evict(cache = "products", key = id, manager = caches)]
pub async fn delete(caches: CacheManager, id: u64) {}

#[cache_evict(tags = [("shelf", id)], manager = caches)]
async fn restock(caches: CacheManager, id: u64) {}

fn new_ids() -> Range<u64> {
    static USED: AtomicU64 = AtomicU64::new(CALLS);
    let first = USED.fetch_add(CALLS, Ordering::Relaxed);
    first..first + CALLS
}

/// The time of a call, each for a key that is new.
pub fn each<F: Future<Output: Send> + Send + 'static>(
    bench: &Bench,
    caches: &CacheManager,
    tasks: usize,
    call: fn(CacheManager, u64) -> F,
) -> f64 {
    let (caches, first) = (caches.clone(), new_ids().start);
    bench.time(tasks, CALLS, move |id| call(caches.clone(), first + id))
}

pub fn run(bench: &Bench) -> Vec<Outcome> {
    let raw = Raw::fill(bench, 200, CALLS, |_, id| Product::new(id));
    let caches = bench.instance("");
    for tasks in [1, 64] {
        Race::new(format!("Misses and writes, tasks: {tasks}"))
            .with("fred SET", || raw.set(200, tasks, new_ids()))
            .with("miss, load and fill", || {
                each(bench, &caches, tasks, product)
            })
            .with("put", || each(bench, &caches, tasks, save))
            .with("evict", || each(bench, &caches, tasks, delete))
            .with("evict a tag", || each(bench, &caches, tasks, restock))
            .run();
    }

    let beside = |defaults| {
        let other = bench.instance(defaults);
        let cost = each(bench, &caches, 1, delete);
        bench.run(other.shutdown());
        cost
    };
    Race::new("An evict, with one more instance in the fleet")
        .with("fred SET", || raw.set(200, 1, new_ids()))
        .with("eventual", || beside(""))
        .with("strict", || beside("consistency = 'strict'"))
        .run();
    bench.run(caches.shutdown());
    Vec::new()
}
