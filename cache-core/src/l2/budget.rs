//! How long one call may wait for the store, over all its operations.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout};

/// Waiting is charged in slices, each at little more than its length. Time in which the runtime was
/// too busy to read the reply is then not blamed on the store.
const SLICE: Duration = Duration::from_millis(25);
const TIMER_GRAIN: Duration = Duration::from_millis(2);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Budget(Duration);

impl Budget {
    pub(crate) fn new(total: Duration) -> Self {
        Self(total)
    }

    pub(crate) fn left(&self) -> Duration {
        self.0
    }

    /// Waits for `future` for up to `most` of what is left.
    pub(crate) async fn spend<F: Future>(
        &mut self,
        most: Duration,
        future: F,
    ) -> Option<F::Output> {
        let reserve = self.0.saturating_sub(most);
        let mut future = pin!(future);
        while self.0 > reserve {
            let slice = SLICE.min(self.0.saturating_sub(reserve));
            let began = Instant::now();
            let result = timeout(slice, &mut future).await;
            let waited = began.elapsed().min(slice + TIMER_GRAIN);
            self.0 = self.0.saturating_sub(waited);
            if let Ok(output) = result {
                return Some(output);
            }
        }
        None
    }
}
