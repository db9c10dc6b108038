//! How long one call may wait for the store, over all its operations.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::runtime::nanos;

/// Waiting is charged in slices, each at little more than its length. Time in which the runtime was
/// too busy to read the reply is then not blamed on the store.
const SLICE: Duration = Duration::from_millis(25);
const TIMER_GRAIN: Duration = Duration::from_millis(2);

/// The nanoseconds that are left. Operations that wait side by side are charged once.
pub(crate) struct Budget(AtomicU64);

impl Budget {
    pub(crate) fn new(total: Duration) -> Self {
        Self(AtomicU64::new(nanos(total)))
    }

    pub(crate) fn left(&self) -> Duration {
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
    pub(super) async fn spend_timed<F: Future + Unpin>(
        &self,
        most: Duration,
        mut future: F,
    ) -> (Option<F::Output>, Duration) {
        let mut left = self.left();
        let (reserve, began) = (left.saturating_sub(most), Instant::now());
        let mut now = began;
        while left > reserve {
            let (slice, slice_began) = (SLICE.min(left.saturating_sub(reserve)), now);
            let result = timeout_at(now + slice, &mut future).await;
            now = Instant::now();
            left = left.saturating_sub((now - slice_began).min(slice + TIMER_GRAIN));
            self.0.fetch_min(nanos(left), Ordering::Relaxed);
            if let Ok(output) = result {
                return (Some(output), now - began);
            }
        }
        (None, now - began)
    }
}
