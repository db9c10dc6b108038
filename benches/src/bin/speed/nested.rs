//! Hits of values that were made from other cached reads.

use std::collections::HashMap;

use cache_benches::bench::Bench;
use cache_benches::product::Product;
use cache_benches::race::{Outcome, Race};
use cache_core::{CacheManager, cacheable};

use crate::l1::Traffic;

const KEYS: u32 = 200;

#[cacheable(cache = "products", for id in ids, key = id, tags = [("product", id)], manager = caches)]
async fn products(caches: &CacheManager, ids: Vec<u64>) -> HashMap<u64, Product> {
    ids.into_iter().map(|id| (id, Product::new(id))).collect()
}

/// It depends on `size` products and on their tags.
#[cacheable(cache = "pages", key = (size, id), manager = caches)]
async fn page(caches: &CacheManager, size: u64, id: u64) -> u64 {
    products(caches, (id..id + size).collect()).await;
    id
}

/// The time of a read that L2 answers, on a new instance.
fn from_l2(bench: &Bench, size: u64) -> f64 {
    let caches = bench.instance("");
    let reader = caches.clone();
    let cost = bench.time(1, KEYS.into(), move |id| {
        let reader = reader.clone();
        async move { page(&reader, size, id).await }
    });
    let hits = caches.stats().cache("pages").map(|it| it.l2_hits);
    assert_eq!(hits, Some(KEYS.into()));
    bench.run(caches.shutdown());
    cost
}

pub fn run(bench: &Bench) -> Vec<Outcome> {
    let (caches, zipf) = (bench.instance(""), Traffic::zipf(1, KEYS));
    let from_l1 = |size| zipf.time(bench, |id| page(&caches, size, id));
    for (size, id) in [0, 1, 500]
        .into_iter()
        .flat_map(|size| (0..KEYS).map(move |id| (size, id)))
    {
        bench.run(page(&caches, size, id.into()));
    }
    Race::new("L1 hit, by dependencies")
        .with("none", || from_l1(0))
        .with("1 product", || from_l1(1))
        .with("500 products", || from_l1(500))
        .run();
    Race::new("L2 hit, 1 task, by dependencies")
        .with("none", || from_l2(bench, 0))
        .with("1 product", || from_l2(bench, 1))
        .with("500 products", || from_l2(bench, 500))
        .run();
    bench.run(caches.shutdown());
    Vec::new()
}
