//! Hits in Redis. Each round has a new instance and reads each key once, so each read fills L1.

use std::ops::Range;
use std::sync::Arc;

use bincode::config::standard;
use bytes::Bytes;
use cache_benches::bench::{Bench, TTL, amalgam_read};
use cache_benches::product::Product;
use cache_benches::race::{Outcome, Race};
use cache_core::{CacheManager, Value, cacheable};
use cached::ConcurrentCachedAsync;
use fred::prelude::{Client, Expiration, KeysInterface};
use multi_tier_cache::CacheStrategy;

use crate::OURS;

pub const KEYS: u64 = 20_000;
const ROOMY: &str = "l1_max_entries = 1000000";

#[cacheable(cache = "products", key = id, manager = caches)]
pub async fn product(caches: CacheManager, id: u64) -> Product {
    Product::new(id)
}

#[cacheable(cache = "tagged", key = id, tags = [("shelf", id % 100)], manager = caches)]
async fn tagged(caches: CacheManager, id: u64) -> Product {
    Product::new(id)
}

#[cacheable(cache = "pages", key = (size, id), manager = caches)]
async fn page(caches: CacheManager, size: usize, id: u64) -> Arc<String> {
    Arc::new("x".repeat(size))
}

/// The time of a read that L2 answers, on a new instance.
pub fn cold<F: Future<Output: Send> + Send>(
    bench: &Bench,
    defaults: &str,
    load: (usize, u64),
    read: impl Fn(CacheManager, u64) -> F + Clone + Send + 'static,
) -> f64 {
    let caches = bench.instance(&format!("{ROOMY}\n{defaults}"));
    first_reads(bench, &caches, load, read)
}

fn first_reads<F: Future<Output: Send> + Send>(
    bench: &Bench,
    caches: &CacheManager,
    (tasks, calls): (usize, u64),
    read: impl Fn(CacheManager, u64) -> F + Clone + Send + 'static,
) -> f64 {
    let reader = caches.clone();
    let cost = bench.time(tasks, calls, move |id| read(reader.clone(), id));
    let stats = caches.stats();
    // The round that warms up has to load them.
    let answered = stats.caches().map(|(_, it)| it.l2_hits.max(it.loads));
    assert_eq!(answered.sum::<u64>(), calls);
    bench.run(caches.shutdown());
    cost
}

/// `GET` and decoding, and nothing else.
pub struct Raw<'a, T> {
    bench: &'a Bench,
    client: Client,
    prefix: Arc<str>,
    value: fn(usize, u64) -> T,
}

impl<'a, T: Value> Raw<'a, T> {
    pub fn fill(bench: &'a Bench, size: usize, keys: u64, value: fn(usize, u64) -> T) -> Self {
        let raw = Self {
            bench,
            client: bench.fred(),
            prefix: format!("raw:{size}").into(),
            value,
        };
        raw.set(size, 64, 0..keys);
        raw
    }

    /// With a TTL, as any cache's entry has.
    pub fn set(&self, size: usize, tasks: usize, ids: Range<u64>) -> f64 {
        let (client, prefix, value) = (self.client.clone(), self.prefix.clone(), self.value);
        let ttl = Expiration::PX(TTL.as_millis() as i64);
        self.bench.time(tasks, ids.end - ids.start, move |number| {
            let id = ids.start + number;
            let (client, key, ttl) = (client.clone(), format!("{prefix}:{id}"), ttl.clone());
            let bytes = bincode::serde::encode_to_vec(value(size, id), standard());
            let bytes = Bytes::from(bytes.expect("bytes"));
            async move {
                client
                    .set::<(), _, _>(key, bytes, Some(ttl), None, false)
                    .await
                    .expect("SET")
            }
        })
    }

    pub fn get(&self, (tasks, calls): (usize, u64)) -> f64 {
        let (client, prefix) = (self.client.clone(), self.prefix.clone());
        self.bench.time(tasks, calls, move |id| {
            let (client, key) = (client.clone(), format!("{prefix}:{id}"));
            async move {
                let bytes: Bytes = client.get(key).await.expect("GET");
                bincode::serde::decode_from_slice::<T, _>(&bytes, standard()).expect("a value")
            }
        })
    }
}

fn multi_tier(bench: &Bench, (tasks, calls): (usize, u64)) -> f64 {
    let peer = bench.multi_tier(2 * KEYS);
    bench.time(tasks, calls, move |id| {
        let (peer, load) = (
            Arc::clone(&peer),
            move || async move { Ok(Product::new(id)) },
        );
        async move {
            let (key, ttl) = (format!("peer:{id}"), CacheStrategy::Custom(TTL));
            peer.get_or_compute_typed(&key, ttl, load)
                .await
                .expect("a product")
        }
    })
}

fn amalgam(bench: &Bench, (tasks, calls): (usize, u64)) -> f64 {
    let peer = bench.amalgam(2 * KEYS);
    let reader = peer.clone();
    let cost = bench.time(tasks, calls, move |id| {
        let peer = reader.clone();
        async move { amalgam_read(&peer, ("p", id), Product::new).await }
    });
    bench.run(peer.shutdown()).expect("a shutdown");
    cost
}

pub fn run(bench: &Bench) -> Vec<Outcome> {
    let raw = Raw::fill(bench, 200, KEYS, |_, id| Product::new(id));
    let store = Arc::new(bench.cached(&bench.redis.url()));
    for id in 0..KEYS {
        bench
            .run(store.async_cache_set(id, Product::new(id)))
            .expect("a product");
    }
    let cached = |(tasks, calls)| {
        let store = Arc::clone(&store);
        bench.time(tasks, calls, move |id| {
            let store = Arc::clone(&store);
            async move {
                store
                    .async_cache_get(&id)
                    .await
                    .expect("Redis")
                    .expect("a hit")
            }
        })
    };
    let hits = |title, load| {
        Race::new(title)
            .with("fred", || raw.get(load))
            .with(OURS, || cold(bench, "", load, product))
            .with("cached", || cached(load))
            .with("multi-tier-cache", || multi_tier(bench, load))
            .with("amalgam-cache", || amalgam(bench, load))
            .run()
    };
    let charted = vec![
        hits("L2 hit, 64 tasks", (64, KEYS)),
        hits("L2 hit, 1 task", (1, KEYS / 4)),
    ];

    let load = (64, KEYS);
    Race::new("L2 hit, 64 tasks, by kind of cache")
        .with("fred", || raw.get(load))
        .with("plain", || cold(bench, "", load, product))
        .with("l1 = false", || cold(bench, "l1 = false", load, product))
        .with("one of 100 tags", || cold(bench, "", load, tagged))
        .with("strict", || {
            cold(bench, "consistency = 'strict'", load, product)
        })
        .run();

    for (size, keys) in [(1 << 10, 2000), (1 << 15, 1000), (1 << 20, 50)] {
        let raw = Raw::fill(bench, size, keys, |size, _| "x".repeat(size));
        let read = move |caches, id| page(caches, size, id);
        Race::new(format!("L2 hit, 1 task, {} KiB", size >> 10))
            .with("fred", || raw.get((1, keys)))
            .with(OURS, || cold(bench, "", (1, keys), read))
            .run();
    }

    for load in [(1, KEYS / 4), (64, KEYS)] {
        // Clear and encrypted entries would replace each other, so each contender has keys of its own.
        let read = |set: u64| {
            move |caches, id| page(caches, 1 << 10, (2 * load.0 as u64 + set) * KEYS + id)
        };
        Race::new(format!(
            "L2 hit of 1 KiB with encryption, {} task(s)",
            load.0
        ))
        .with("clear", || cold(bench, "", load, read(0)))
        .with("encrypted", || {
            let builder = Bench::builder(&bench.redis.url(), ROOMY).encrypt_with([[7; 32]]);
            let caches = bench.run(builder.build()).expect("an instance");
            first_reads(bench, &caches, load, read(1))
        })
        .run();
    }
    charted
}
