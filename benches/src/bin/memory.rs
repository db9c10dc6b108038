//! Allocations in a hit, and memory per entry. The counting allocator would disturb the timed
//! benchmarks, so this is a program of its own.

use std::sync::Arc;

use allocation_counter::measure;
use cache_benches::bench::moka;
use cache_benches::product::Product;
use cache_core::{CacheManager, Config, cacheable};

/// The default size of L1.
const ENTRIES: u64 = 10_000;
const HITS: u64 = 100_000;

#[cacheable(cache = "n", key = id, manager = caches)]
async fn number(caches: &CacheManager, id: u64) -> u64 {
    id
}

#[cacheable(cache = "products", key = (tenant, id), manager = caches)]
async fn product(caches: &CacheManager, tenant: &str, id: u64) -> Arc<Product> {
    Arc::new(Product::new(id))
}

fn main() {
    // The allocator counts by thread.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().expect("a runtime");
    let config = format!("[defaults]\nl1_ttl = '1h'\nl2_ttl = '1h'\nl1_max_entries = {ENTRIES}");
    let config = Config::from_toml(&config).expect("a config");
    let caches = runtime.block_on(CacheManager::builder().config(config).build());
    let caches = caches.expect("an instance");

    let raw = moka(ENTRIES);
    let of_moka = measure(|| {
        (0..ENTRIES).for_each(|id| raw.insert(id, id));
        raw.run_pending_tasks();
    });
    let read_all = || {
        for id in 0..ENTRIES {
            runtime.block_on(number(&caches, id));
        }
        assert_eq!(
            caches.stats().cache("n").map(|it| it.l1_entries),
            Some(ENTRIES)
        );
    };
    let (filled, read) = (measure(read_all), measure(read_all));
    let key_text: usize = (0..ENTRIES).map(|id| format!("n:{id}").len()).sum();
    let per_entry = |bytes: i64, key: f64| bytes as f64 / ENTRIES as f64 - key - 8.0;
    let base = per_entry(of_moka.bytes_current, 8.0);
    let ours = |bytes| per_entry(bytes, key_text as f64 / ENTRIES as f64);
    println!("\nBytes per L1 entry beyond its key and value");
    for (name, bytes) in [
        ("moka", base),
        ("cache-core", ours(filled.bytes_current)),
        (
            "cache-core, with one thread cache",
            ours(filled.bytes_current + read.bytes_current),
        ),
    ] {
        println!("  {name:<44} {bytes:>12.1} {:>11.2}x", bytes / base);
    }

    let hits = async || {
        for id in 0..HITS {
            number(&caches, id % 1000).await;
            product(&caches, "acme", id % 1000).await;
        }
    };
    runtime.block_on(hits());
    let counted = measure(|| runtime.block_on(hits())).count_total;
    println!(
        "\nAllocations in {} L1 hits of a Copy and an Arc value: {counted}",
        2 * HITS
    );
}
