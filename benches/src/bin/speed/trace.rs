//! L1's hit rate on a recorded trace: the file at `$TRACE`, of big-endian 32-bit keys.

use cache_benches::bench::{Bench, moka};
use cache_benches::race::{Outcome, median};
use cache_core::{CacheManager, cacheable};

#[cacheable(cache = "pages", key = id, manager = caches)]
async fn page(caches: &CacheManager, id: u64) -> u64 {
    id
}

pub fn run(bench: &Bench) -> Vec<Outcome> {
    let Some(path) = std::env::var_os("TRACE") else {
        println!("\nL1 hit rate: not measured, as TRACE names no file");
        return Vec::new();
    };
    let bytes = std::fs::read(path).expect("the file at TRACE");
    let keys = bytes.as_chunks().0.iter();
    let keys: Vec<u64> = keys.map(|&it| u32::from_be_bytes(it).into()).collect();
    let raw = |cache: moka::sync::Cache<u64, u64>| {
        let hit = |&&id: &&u64| cache.get(&id).ok_or_else(|| cache.insert(id, id)).is_ok();
        keys.iter().filter(hit).count() as f64 / keys.len() as f64
    };
    // A bound in bytes needs a weigher, and moka then keeps a smaller sketch of frequencies.
    let weighed = |entries| {
        let builder = moka::sync::Cache::builder().max_capacity(entries);
        raw(builder.weigher(|_, _| 1).build())
    };
    let ours = |entries| {
        let caches = bench.instance(&format!("l2 = false\nl1_max_entries = {entries}"));
        bench.run(async {
            for &id in &keys {
                page(&caches, id).await;
            }
            caches.shutdown().await;
        });
        caches.stats().cache("pages").expect("its stats").hit_rate()
    };
    println!("\nL1 hit rate on {} requests, in percent", keys.len());
    println!("  entries   moka  with a weigher  {}", crate::OURS);
    for entries in [500, 1000, 2000, 4000, 8000] {
        let rates: [&dyn Fn(u64) -> f64; 3] = [&|it| raw(moka(it)), &weighed, &ours];
        let [raw, weighed, ours] = rates.map(|rate| 100.0 * median((0..5).map(|_| rate(entries))));
        println!("  {entries:>7} {raw:>6.2} {weighed:>15.2} {ours:>11.2}");
    }
    Vec::new()
}
