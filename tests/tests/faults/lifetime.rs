//! An instance whose runtime or last handle goes away, and one whose store is slow.

use std::time::Duration;

use cache_core::{CacheManager, MemoryStore, State, cache_evict};
use cache_tests::rig::{Fault, Fleet, Logs, Op, eventually, millis, seconds};
use cache_tests::run_on;
use futures_util::future::join_all;
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

run_on! {
    [memory] a_write_keeps_its_instance_open_until_its_body_ends,
    [memory] reads_that_time_out_add_no_work_for_a_slow_store,
}

async fn a_write_keeps_its_instance_open_until_its_body_ends(fleet: Fleet) {
    #[cache_evict(cache = "rows", key = id, manager = caches)]
    async fn update(caches: CacheManager, id: u64) {
        drop(caches);
        sleep(seconds(2)).await;
    }

    let [a, b] = fleet.join_all("").await;
    b.read(1).await;
    let write = update(a.caches.clone(), 1);
    drop(a);
    write.await;
    assert_eq!(b.peek(1).await, None);
}

async fn reads_that_time_out_add_no_work_for_a_slow_store(fleet: Fleet) {
    let a = fleet.join("").await;
    let trim = a.tap.hold_request(Op::Trim);
    a.tap.fail(Fault::Slow(millis(300)));
    join_all((0..100).map(|id| a.read(id))).await;
    let asked = tokio::time::timeout(seconds(5), trim.reached()).await;
    assert!(asked.is_err(), "a trim was sent to the slow store");

    trim.open();
    a.tap.heal();
    eventually("a few keys are checked", async || a.tap.count(Op::Trim) > 0).await;
    sleep(seconds(5)).await;
    assert_eq!(a.tap.count(Op::Trim), 16);
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

fn build_on(runtime: &Runtime) -> CacheManager {
    let builder = CacheManager::builder().store(MemoryStore::new());
    runtime.block_on(builder.build()).unwrap()
}

#[test]
fn an_instance_whose_runtime_is_dropped_says_so() {
    let logs = Logs::capture();
    let caches = build_on(&runtime());
    let health = caches.health();
    assert_eq!(health.state(), State::Degraded);
    assert!(health.error().unwrap().to_string().contains("runtime"));

    assert_eq!(logs.count("background task does not run"), 0);
    let rows = caches.cache::<u64>("rows");
    for id in 0..2 {
        assert_eq!(runtime().block_on(rows.get_or_load(&id, async || 7)), 7);
    }
    assert_eq!(logs.count("background task does not run"), 1);
}

#[test]
fn nor_is_one_healthy_whose_runtime_nothing_drives() {
    let runtime = runtime();
    let caches = build_on(&runtime);
    let becomes_unhealthy = (0..600).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        caches.health().state() == State::Degraded
    });
    assert!(becomes_unhealthy);
    let is_healthy = async || caches.health().state() == State::Healthy;
    runtime.block_on(eventually("it recovers", is_healthy));
}
