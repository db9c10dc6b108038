//! Freeing a large L1 leaves time for the other tasks of its thread, such as the heartbeat.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cache_tests::rig::{Fleet, millis};
use serde::{Deserialize, Serialize};

static FREED: AtomicU64 = AtomicU64::new(0);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Counted;

impl Drop for Counted {
    fn drop(&mut self) {
        FREED.fetch_add(1, Relaxed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_clear_is_freed_in_small_steps() {
    const ENTRIES: u64 = 40_000;
    let config = "l1_max_entries = 100000";
    let caches = Fleet::local().join(config).await.caches;
    let cache = caches.cache::<Arc<Counted>>("counted");
    for id in 0..ENTRIES {
        cache.put(&id, Arc::new(Counted)).await;
    }
    tokio::time::sleep(millis(500)).await;
    let before = FREED.load(Relaxed);

    cache.clear().await;
    let (mut freed, mut largest_step) = (0, 0);
    for _ in 0..10_000 {
        tokio::time::advance(millis(1)).await;
        let now = FREED.load(Relaxed) - before;
        (freed, largest_step) = (now, largest_step.max(now - freed));
    }

    // moka leaves the last few to a later collection.
    assert!(freed > ENTRIES * 9 / 10, "{freed}");
    assert!(largest_step < ENTRIES / 10, "{largest_step}");
}
