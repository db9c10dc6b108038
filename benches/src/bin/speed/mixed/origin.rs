//! The database of the mixed suite. It knows which reads were stale.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cache_benches::product::Product;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

const LATENCY: Duration = Duration::from_millis(1);

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub version: u64,
    product: Product,
}

pub struct Origin {
    rows: Vec<History>,
    pub loads: AtomicU64,
}

#[derive(Default)]
struct History {
    version: AtomicU64,
    /// The newest version whose write has returned, evict and all.
    returned: AtomicU64,
    returned_at: Mutex<Vec<(u64, Instant)>>,
}

impl Origin {
    pub fn new(keys: u32) -> Self {
        Self {
            rows: (0..keys).map(|_| History::default()).collect(),
            loads: AtomicU64::new(0),
        }
    }

    pub async fn load(&self, id: u64) -> Row {
        self.loads.fetch_add(1, SeqCst);
        let version = self.rows[id as usize].version.load(SeqCst);
        sleep(LATENCY).await;
        let product = Product::new(id);
        Row { version, product }
    }

    /// Changes a row, and then awaits `evict`.
    pub async fn write(&self, id: u64, evict: impl Future<Output = ()>) {
        let row = &self.rows[id as usize];
        sleep(LATENCY).await;
        let version = row.version.fetch_add(1, SeqCst) + 1;
        evict.await;
        row.returned_at.lock().push((version, Instant::now()));
        row.returned.fetch_max(version, SeqCst);
    }

    /// A read that begins now is stale if it gets an earlier version than this.
    pub fn returned(&self, id: u64) -> u64 {
        self.rows[id as usize].returned.load(SeqCst)
    }

    /// How long before `began` the first write returned that `version` lacks.
    pub fn behind_by(&self, id: u64, version: u64, began: Instant) -> Duration {
        let returned_at = self.rows[id as usize].returned_at.lock();
        let first = returned_at.iter().find(|it| it.0 > version);
        first.map_or(Duration::ZERO, |it| began.duration_since(it.1))
    }
}
