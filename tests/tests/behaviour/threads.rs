//! Repeated hits, which each thread answers from a table of its own.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use cache_core::{CacheManager, cacheable};
use cache_tests::rig::{Fleet, Instance, eventually, millis, seconds};
use cache_tests::run_on;
use tokio::runtime::Handle;
use tokio::time::{advance, sleep};

run_on! {
    [local, memory] every_change_reaches_a_key_that_was_just_hit,
    [local, memory] a_repeated_hit_ends_at_the_deadline,
    [memory] a_key_that_is_hit_all_the_time_outlasts_a_flood_of_others,
    [memory] keys_in_use_outlast_a_flood_of_large_values,
}

async fn hit(on: &Instance, id: u64) -> u64 {
    on.read(id).await;
    on.read(id).await;
    on.read(id).await
}

async fn every_change_reaches_a_key_that_was_just_hit(fleet: Fleet) {
    let a = fleet.join("").await;
    for version in 2..8 {
        assert_eq!(hit(&a, 1).await, version - 1);
        fleet.origin.commit(1, version);
        match version {
            2 => _ = a.rows().evict(&1).await,
            3 => _ = a.rows().put(&1, version).await,
            4 => _ = a.rows().clear().await,
            5 => _ = a.caches.invalidate().key("rows", &1).soft().await,
            6 => _ = a.caches.invalidate().all("rows").soft().await,
            _ => {
                sleep(millis(20)).await;
                a.caches.reload(fleet.config("l2_ttl = '10ms'")).unwrap();
            }
        }
        assert_eq!(a.read(1).await, version);
    }
}

async fn a_repeated_hit_ends_at_the_deadline(fleet: Fleet) {
    let a = fleet.join("l2_ttl = '1s'\njitter = 0.0").await;
    hit(&a, 1).await;
    fleet.origin.commit(1, 2);
    advance(seconds(1).saturating_sub(std::time::Duration::from_nanos(1))).await;
    assert_eq!(a.read(1).await, 1);
    advance(std::time::Duration::from_nanos(1)).await;
    assert_eq!(a.read(1).await, 2);
}

async fn keys_in_use_outlast_a_flood_of_large_values(fleet: Fleet) {
    let a = fleet
        .join("l2 = false\nl1_max_bytes = '2MB'\nl1_policy = 'lru'")
        .await;
    let pages = a.caches.cache::<String>("pages");
    for id in 0..3000 {
        for key in [id % 20, 20 + id] {
            pages.get_or_load(&key, async || "x".repeat(10_000)).await;
        }
    }
    let reloads = a.caches.stats().cache("pages").unwrap().loads - 3020;
    assert!(reloads < 30, "{reloads}");
}

async fn a_key_that_is_hit_all_the_time_outlasts_a_flood_of_others(fleet: Fleet) {
    let a = fleet
        .join("l2 = false\nl1_max_entries = 500\nl1_policy = 'lru'")
        .await;
    for id in 1..=5000 {
        a.read(0).await;
        a.read(id).await;
    }
    assert_eq!(fleet.origin.loads(), 5001);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_thread_gets_a_value_once_its_evict_has_returned_and_each_hit_counts() {
    let a = Fleet::local().join("").await;
    let (evicted, done) = (
        Arc::new(AtomicU64::new(1)),
        Arc::new(AtomicBool::new(false)),
    );
    let readers = [(); 2].map(|()| {
        let (a, evicted, done, runtime) =
            (a.clone(), evicted.clone(), done.clone(), Handle::current());
        std::thread::spawn(move || {
            let mut reads = 0;
            while !done.load(Ordering::Acquire) {
                let floor = evicted.load(Ordering::Acquire);
                assert!(runtime.block_on(a.read(1)) >= floor);
                reads += 1;
            }
            reads
        })
    });
    for version in 2..300 {
        a.update(1, version).await;
        evicted.store(version, Ordering::Release);
        sleep(millis(1)).await;
    }
    done.store(true, Ordering::Release);
    let reads: u64 = readers.into_iter().map(|it| it.join().unwrap()).sum();
    assert_eq!(a.stats().l1_hits + a.stats().misses, reads);
}

#[cacheable(cache = "pages", key = (tenant, id), manager = caches)]
async fn page(caches: &CacheManager, tenant: &str, id: u64) -> Arc<String> {
    Arc::new(tenant.repeat(3))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_idle_thread_lets_go_of_an_evicted_value() {
    let caches = Fleet::local().join("").await.caches;
    let (own, runtime) = (caches.clone(), Handle::current());
    let ((send_value, value), (_wake, idle)) = (mpsc::channel(), mpsc::channel::<()>());
    std::thread::spawn(move || {
        let hits = [(); 3].map(|()| Arc::downgrade(&runtime.block_on(page(&own, "acme", 1))));
        send_value.send(hits[2].clone()).unwrap();
        idle.recv().unwrap_err();
    });
    let value = value.recv().unwrap();
    assert!(value.strong_count() > 0);

    caches.invalidate().key("pages", &("acme", 1)).await;
    eventually("the value is freed", async || value.strong_count() == 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_lets_go_of_the_values() {
    let caches = Fleet::memory().join("").await.caches;
    page(&caches, "acme", 1).await;
    let value = Arc::downgrade(&page(&caches, "acme", 1).await);
    caches.shutdown().await;
    // moka frees what it has removed once other calls have moved its epoch on.
    let other = Fleet::local().join("").await;
    eventually("the value is freed", async || {
        other.update(1, 2).await;
        other.read(1).await;
        value.strong_count() == 0
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_repeated_hit_allocates_nothing() {
    let caches = Fleet::memory().join("").await.caches;
    let hit = || futures_util::FutureExt::now_or_never(page(&caches, "acme", 1)).unwrap();
    page(&caches, "acme", 1).await;
    (0..21).for_each(|_| drop(hit()));
    // From here on, one hit in 64 is left to moka, whose upkeep does allocate.
    let allocations = allocation_counter::measure(|| (0..63).for_each(|_| drop(hit())));
    assert_eq!(allocations.count_total, 0);
}
