//! Allocations in a hit, and memory per entry. The counting allocator would disturb the timed
//! benchmarks, so this is a program of its own.

use std::sync::Arc;

use allocation_counter::measure;
use cache_benches::bench::moka;
use cache_benches::product::Product;
use cache_core::{CacheManager, Clock, Config, ManualClock, cacheable};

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
    let instance = |clock: Clock| {
        let builder = CacheManager::builder().config(config.clone()).clock(clock);
        runtime.block_on(builder.build()).expect("an instance")
    };
    // No thread remembers its hits on a manual clock.
    let (without_threads, caches) = (
        instance(ManualClock::new().into()),
        instance(Clock::default()),
    );

    let raw = moka(ENTRIES);
    let of_moka = measure(|| {
        (0..ENTRIES).for_each(|id| raw.insert(id, id));
        raw.run_pending_tasks();
    });
    // An entry that was seldom read takes less, since it has not reached moka.
    let read_all_often = |caches: &CacheManager| {
        for id in (0..ENTRIES).flat_map(|id| [id; 1000]) {
            runtime.block_on(number(caches, id));
        }
        let entries = caches.stats().cache("n").map(|it| it.l1_entries);
        assert_eq!(entries, Some(ENTRIES));
    };
    let [filled, read] = [&without_threads, &caches].map(|it| measure(|| read_all_often(it)));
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
            ours(read.bytes_current),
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
