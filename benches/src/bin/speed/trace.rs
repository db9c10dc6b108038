//! L1's hit rate on skewed keys, and on a recorded trace: the file at `$TRACE`, of big-endian 32-bit keys.

use cache_benches::bench::{Bench, moka};
use cache_benches::race::{Outcome, median};
use cache_core::{CacheManager, cacheable};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::Zipf;

#[cacheable(cache = "pages", key = id, manager = caches)]
async fn page(caches: &CacheManager, id: u64) -> u64 {
    id
}

pub fn run(bench: &Bench) -> Vec<Outcome> {
    let zipf = Zipf::new(1e6, 0.9).expect("a distribution");
    let keys = StdRng::seed_from_u64(1).sample_iter(zipf).take(2_000_000);
    let keys: Vec<u64> = keys.map(|it: f64| it as u64).collect();
    compare(bench, "Zipf 0.9 over a million keys", &keys, &[10_000], 1);

    let Some(path) = std::env::var_os("TRACE") else {
        println!("\nL1 hit rate on a trace: not measured, as TRACE names no file");
        return Vec::new();
    };
    let bytes = std::fs::read(path).expect("the file at TRACE");
    let keys = bytes.as_chunks().0.iter();
    let keys: Vec<u64> = keys.map(|&it| u32::from_be_bytes(it).into()).collect();
    compare(bench, "the trace", &keys, &[500, 1000, 2000, 4000, 8000], 5);
    Vec::new()
}

fn compare(bench: &Bench, title: &str, keys: &[u64], sizes: &[u64], runs: usize) {
    let raw = |cache: moka::sync::Cache<u64, u64>| {
        let hit = |&&id: &&u64| cache.get(&id).ok_or_else(|| cache.insert(id, id)).is_ok();
        keys.iter().filter(hit).count() as f64 / keys.len() as f64
    };
    let ours = |entries| {
        let caches = bench.instance(&format!("l2 = false\nl1_max_entries = {entries}"));
        bench.run(async {
            for &id in keys {
                page(&caches, id).await;
            }
            caches.shutdown().await;
        });
        caches.stats().cache("pages").expect("its stats").hit_rate()
    };
    println!(
        "\nL1 hit rate on {} requests of {title}, in percent",
        keys.len()
    );
    println!("  entries   moka  {}", crate::OURS);
    for &entries in sizes {
        let rates: [&dyn Fn(u64) -> f64; 2] = [&|it| raw(moka(it)), &ours];
        let [raw, ours] = rates.map(|rate| 100.0 * median((0..runs).map(|_| rate(entries))));
        println!("  {entries:>7} {raw:>6.2} {ours:>11.2}");
    }
}
