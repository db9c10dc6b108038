//! Keys that nobody writes. Their loads show what a fault costs the origin.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use cache_core::{CacheManager, Config};

pub(crate) const KEYS: u32 = 100;

/// The start of a line of a worker's output that counts loads.
pub(crate) const LOADS: &str = "quiet loads ";

pub(crate) fn config() -> Config {
    let config = Config::from_toml("namespace = 'quiet'\n[defaults]\nttl = '1h'");
    config.expect("a valid config")
}

/// Reads them five times a second, and evicts another key of their cache each time.
pub(crate) async fn keep_reading(caches: CacheManager) {
    let (rows, loads) = (caches.cache::<u64>("rows"), AtomicU64::new(0));
    loop {
        let read = async |id| {
            rows.get_or_load(&id, async || loads.fetch_add(1, Relaxed))
                .await
        };
        futures_util::future::join_all((0..KEYS).map(read)).await;
        if let count @ 1.. = loads.swap(0, Relaxed) {
            _ = writeln!(io::stdout().lock(), "{LOADS}{count}");
        }
        let rows = rows.clone();
        tokio::spawn(async move { rows.evict(&fastrand::u32(KEYS..)).await });
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// The most loads that a fault of this length may cause. The cache may be voided twice. Each of the
/// `workers` may load each key once as it loses Redis, and again every `degraded_ttl` without it.
pub(crate) fn allowance(span: Duration, workers: usize) -> f64 {
    let workers = f64::from(u32::try_from(workers).unwrap_or(u32::MAX));
    f64::from(KEYS) * (2.0 + workers * (1.0 + span.as_secs_f64() / 5.0))
}
