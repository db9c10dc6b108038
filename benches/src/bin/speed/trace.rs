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
    let raw = |entries| {
        let cache = moka(entries);
        let hit = |&&id: &&u64| cache.get(&id).ok_or_else(|| cache.insert(id, id)).is_ok();
        keys.iter().filter(hit).count() as f64 / keys.len() as f64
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
    println!("\nL1 hit rate on {} requests\n  entries     moka {:>12}", keys.len(), crate::OURS);
    for entries in [500, 1000, 2000, 4000, 8000] {
        let percent = |rate: &dyn Fn(u64) -> f64| 100.0 * median((0..5).map(|_| rate(entries)));
        println!("  {entries:>7} {:>7.2}% {:>11.2}%", percent(&raw), percent(&ours));
    }
    Vec::new()
}
