//! A sweep of L1 that is stuck in a value's `Drop` holds up no heartbeat.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use cache_tests::rig::{Fleet, Op, millis, seconds};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const THREAD_NAME: &str = "sweeps";

static IS_FREEING: AtomicBool = AtomicBool::new(false);
static SLOW_DROPS: Mutex<()> = Mutex::new(());

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct SlowToDrop;

/// On a thread of the instance's runtime it waits for [`SLOW_DROPS`].
impl Drop for SlowToDrop {
    fn drop(&mut self) {
        if std::thread::current().name() == Some(THREAD_NAME) {
            IS_FREEING.store(true, Relaxed);
            drop(SLOW_DROPS.lock());
        }
    }
}

#[test]
fn heartbeats_go_on_while_a_sweep_holds_one_of_two_threads() {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(2).thread_name(THREAD_NAME);
    let runtime = runtime.enable_all().build().unwrap();
    let instance = runtime.block_on(Fleet::memory().join(""));
    let _held = SLOW_DROPS.lock();
    runtime.block_on(async {
        let cache = instance.caches.cache::<Arc<SlowToDrop>>("slow");
        for id in 0..2_000 {
            cache.put(&id, Arc::new(SlowToDrop)).await;
            // A read moves it to moka, which frees a cleared entry later.
            cache.get(&id).await;
        }
        cache.clear().await;
    });
    let wait_until = |what: &str, condition: &dyn Fn() -> bool| {
        let began = Instant::now();
        while !condition() {
            assert!(
                began.elapsed() < seconds(30),
                "it never happened that {what}"
            );
            // An idle thread of tokio's takes over the timers only once some task has woken it.
            runtime.spawn(async {});
            std::thread::sleep(millis(5));
        }
    };
    wait_until("the sweep began", &|| IS_FREEING.load(Relaxed));

    let heartbeats = || instance.tap.count(Op::Heartbeat);
    let before = heartbeats();
    wait_until("two heartbeats came", &|| heartbeats() >= before + 2);
}
