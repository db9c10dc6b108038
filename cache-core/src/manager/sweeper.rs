//! Frees the memory of entries that were removed from L1, or have expired there.
//!
//! It has a task of its own, since dropping many values can take longer than a heartbeat or a claim can wait.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use tokio::time::sleep;

use crate::instance::Instance;
use crate::runtime::CHECK_INTERVAL;

/// L1 is scanned for expired entries this often, or with this pause for each entry if that is longer.
/// That keeps the scan to about a hundredth of a core.
const SCAN_INTERVAL: Duration = Duration::from_secs(2);
const SCAN_PAUSE: Duration = Duration::from_micros(20);

/// It never ends.
pub(super) async fn keep_sweeping(instance: Arc<Instance>) {
    let sweeps = async {
        loop {
            sleep(CHECK_INTERVAL).await;
            sweep(&instance).await;
        }
    };
    join(sweeps, keep_removing_expired(&instance)).await;
}

/// It yields between its steps, for a runtime that has only one thread.
pub(super) async fn sweep(Instance { caches, clock, .. }: &Instance) {
    for cache in caches.all() {
        if cache.l1.entries.take_scan_request() {
            cache.l1.remove_expired(clock.ttl_time(), |_| ()).await;
        }
        cache.l1.entries.sweep(clock.coarse_time()).await;
    }
}

async fn keep_removing_expired(Instance { caches, clock, .. }: &Instance) {
    let mut pause = Duration::ZERO;
    loop {
        sleep(SCAN_INTERVAL.max(std::mem::take(&mut pause))).await;
        for cache in caches.all() {
            let on_evicted = |key: &_| cache.history.note_invalidation(key);
            pause += SCAN_PAUSE * cache.l1.remove_expired(clock.ttl_time(), on_evicted).await;
        }
    }
}
