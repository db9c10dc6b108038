//! How soon one instance learns what another did, and how much of that it can take.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use cache_benches::bench::Bench;
use cache_benches::product::Product;
use cache_benches::race::{Outcome, Race, median};
use cache_core::{CacheManager, Level, cacheable, with_info};
use fred::prelude::{Client, KeysInterface};
use tokio::sync::oneshot;
use tokio::task::yield_now;

use crate::l2::{KEYS, Raw, product};

const SAMPLES: usize = 200;

/// Time for a waiter to begin waiting. The cores fall idle in it, and are slow to wake.
const PAUSE: Duration = Duration::from_millis(3);

fn new_key() -> u64 {
    static USED: AtomicU64 = AtomicU64::new(0);
    USED.fetch_add(1, Ordering::Relaxed)
}

#[cacheable(cache = "loads", key = id, manager = caches)]
async fn load(caches: CacheManager, id: u64, origin: impl Future<Output = ()>) -> u64 {
    origin.await;
    id
}

/// From the call of an evict until a read on another instance no longer gets the old value.
async fn until_fresh(writer: CacheManager, reader: CacheManager) -> Duration {
    let id = new_key();
    load(reader.clone(), id, async {}).await;
    let (loads, start) = (writer.cache::<u64>("loads"), Instant::now());
    let evict = tokio::spawn(async move { loads.evict(&id).await });
    // The first read that is not answered at once has seen the evict.
    while futures_util::poll!(Box::pin(load(reader.clone(), id, async {}))).is_ready() {
        yield_now().await;
    }
    let took = start.elapsed();
    evict.await.expect("an evict");
    took
}

/// From the end of a load until a caller on another instance, who waited for it, has the value.
async fn until_woken(leader: CacheManager, waiter: CacheManager) -> Duration {
    let id = new_key();
    let ((began, has_begun), (end, may_end)) = (oneshot::channel(), oneshot::channel());
    let leading = tokio::spawn(load(leader, id, async {
        began.send(()).expect("a benchmark");
        may_end.await.expect("a benchmark");
    }));
    has_begun.await.expect("a load");
    let waiting = tokio::spawn(async move {
        let (_, info) = with_info(load(waiter, id, async { unreachable!() })).await;
        assert_eq!(info.map(|it| it.level()), Some(Level::Origin));
        Instant::now()
    });
    tokio::time::sleep(PAUSE).await;
    let start = Instant::now();
    end.send(()).expect("a load");
    leading.await.expect("a load");
    waiting.await.expect("a waiter") - start
}

async fn round_trip_from_idle(client: Client) -> Duration {
    tokio::time::sleep(PAUSE).await;
    let start = Instant::now();
    client.get::<Bytes, _>("raw:200:0").await.expect("GET");
    start.elapsed()
}

fn typical<F: Future<Output = Duration> + Send + 'static>(
    bench: &Bench,
    sample: impl Fn() -> F,
) -> f64 {
    median((0..SAMPLES).map(|_| bench.in_task(sample()).as_nanos() as f64))
}

/// The time per invalidation, from the first one sent until the last one has been heard. Each
/// drops an entry from the reader's L1.
fn absorbed(bench: &Bench, writer: &CacheManager, reader: &CacheManager, batch: u64) -> f64 {
    let heard = || {
        reader
            .stats()
            .cache("products")
            .map_or(0, |it| it.invalidations_received)
    };
    let holder = reader.clone();
    bench.time(64, KEYS, move |id| product(holder.clone(), id));
    let (messages, before, start) = (KEYS / batch, heard(), Instant::now());
    let products = writer.cache::<Product>("products");
    bench.time(16, messages, move |message| {
        let products = products.clone();
        async move {
            products
                .evict_many(message * batch..(message + 1) * batch)
                .await
        }
    });
    while heard() < before + messages * batch {
        assert_eq!(reader.health().gaps(), 0, "the reader fell behind");
        std::thread::sleep(Duration::from_micros(200));
    }
    start.elapsed().as_nanos() as f64 / (messages * batch) as f64
}

pub fn run(bench: &Bench) -> Vec<Outcome> {
    let raw = Raw::fill(bench, 200, 1000, |_, id| Product::new(id));
    let (a, b) = (bench.instance(""), bench.instance("l1_max_entries = 50000"));
    Race::new("From one instance to another")
        .with("a round trip: fred GET", || raw.get((1, 1000)))
        .with("evict until the other is fresh", || {
            typical(bench, || until_fresh(a.clone(), b.clone()))
        })
        .run();

    let client = bench.fred();
    Race::new("Waking a waiter on another instance")
        .with("a round trip after the same pause", || {
            typical(bench, || round_trip_from_idle(client.clone()))
        })
        .with("a round trip in a busy loop", || raw.get((1, 1000)))
        .with("end of a load until the other has it", || {
            typical(bench, || until_woken(a.clone(), b.clone()))
        })
        .run();

    Race::new("Invalidations sent by one instance and absorbed by another, each")
        .with("one key to a call", || absorbed(bench, &a, &b, 1))
        .with("100 keys to a call", || absorbed(bench, &a, &b, 100))
        .run();
    for instance in [a, b] {
        bench.run(instance.shutdown());
    }
    Vec::new()
}
