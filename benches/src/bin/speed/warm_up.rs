//! Warms a cache with 200,000 keys, and shows when Redis will expire them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Instant;

use cache_benches::bench::{Bench, TTL};
use cache_benches::product::Product;
use cache_benches::race::Outcome;

const KEYS: u64 = 200_000;
const JITTER: f64 = 0.1;
const SLICES: usize = 10;

pub fn run(bench: &Bench) -> Vec<Outcome> {
    let caches = bench.instance(&format!("jitter = {JITTER}"));
    let load = async |ids: Vec<u64>| {
        let rows = ids.into_iter().map(|id| (id, Product::new(id)));
        Ok::<HashMap<_, _>, Infallible>(rows.collect())
    };
    let (warm_up, start) = (caches.cache::<Product>("warm").warm_up(), Instant::now());
    let Ok(progress) = bench.run(warm_up.run(futures_util::stream::iter(0..KEYS), load));
    let took = start.elapsed();
    assert_eq!(progress.found, KEYS);
    println!("\nWarm-up of {KEYS} keys: {took:.2?}");

    let mut slices = [0; SLICES];
    let (window, sample) = (TTL.as_secs_f64() * JITTER, (0..KEYS).step_by(20));
    for id in sample.clone() {
        let millis: u64 = bench.redis.command(&["PTTL", &format!("bench:warm:{id}")]);
        let early_by = TTL.as_secs_f64() - millis as f64 / 1000.0;
        slices[((early_by / window * SLICES as f64) as usize).min(SLICES - 1)] += 1;
    }
    let shares = slices.map(|it| {
        format!(
            "{:.1}",
            100.0 * f64::from(it) / sample.clone().count() as f64
        )
    });
    println!(
        "  percent that expire in each tenth of the jitter window: {}",
        shares.join(" ")
    );
    bench.run(caches.shutdown());
    Vec::new()
}
