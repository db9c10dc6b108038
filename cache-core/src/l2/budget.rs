//! How long one call may wait for the store, over all its operations.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::runtime::blocking::may_wait;
use crate::runtime::nanos;

/// Waiting is charged in slices, each at little more than its length. Time in which the runtime was
/// too busy to read the reply is then not blamed on the store.
const SLICE_NANOS: u64 = 25_000_000;
const TIMER_GRAIN_NANOS: u64 = 2_000_000;

/// The nanoseconds that are left. Operations that wait side by side are charged once.
pub(crate) struct Budget(AtomicU64);

impl Budget {
    pub(crate) fn new(total: Duration) -> Self {
        Self(AtomicU64::new(nanos(total)))
    }

    /// A caller that may not wait has nothing left, and so skips the store.
    pub(crate) fn left(&self) -> Duration {
        if !may_wait() {
            return Duration::ZERO;
        }
        Duration::from_nanos(self.0.load(Ordering::Relaxed))
    }

    pub(crate) fn reset(&self, total: Duration) {
        self.0.store(nanos(total), Ordering::Relaxed);
    }

    /// Waits for `future` for up to `most` of what is left.
    pub(crate) async fn spend<F: Future>(&self, most: Duration, future: F) -> Option<F::Output> {
        self.spend_timed(most, pin!(future)).await.0
    }

    /// Also says how long it has waited.
    pub(crate) async fn spend_timed<F: Future + Unpin>(
        &self,
        most: Duration,
        mut future: F,
    ) -> (Option<F::Output>, Duration) {
        let (mut left, mut since) = (self.0.load(Ordering::Relaxed), Instant::now());
        let (reserve, mut waited) = (left.saturating_sub(nanos(most)), 0);
        while left > reserve {
            let slice = SLICE_NANOS.min(left - reserve);
            let result = timeout_at(since + Duration::from_nanos(slice), &mut future).await;
            let began = std::mem::replace(&mut since, Instant::now());
            let took = nanos(since - began);
            waited += took;
            left = left.saturating_sub(took.min(slice + TIMER_GRAIN_NANOS));
            self.0.fetch_min(left, Ordering::Relaxed);
            if let Ok(output) = result {
                return (Some(output), Duration::from_nanos(waited));
            }
        }
        (None, Duration::from_nanos(waited))
    }
}
