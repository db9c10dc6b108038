//! The pause before a reconnect.

use std::time::Duration;

use cache_core::store::StoreError;

use crate::error::is_misconfigured;

/// Exponential back-off that starts at zero, with jitter so that a fleet does not reconnect all at once.
#[derive(Default)]
pub(super) struct Backoff {
    next: Duration,
}

impl Backoff {
    pub(super) const STAYED_UP: Duration = Duration::from_secs(1);
    const FIRST: Duration = Duration::from_millis(20);
    const LONGEST: Duration = Duration::from_secs(1);
    const LONGEST_IF_MISCONFIGURED: Duration = Duration::from_secs(8);

    /// Call this once a connection has stayed up for [`Self::STAYED_UP`].
    pub(super) fn reset(&mut self) {
        self.next = Duration::ZERO;
    }

    pub(super) async fn wait(&mut self, error: &StoreError) {
        tracing::debug!(%error, "connecting to Redis again");
        let pause = if is_misconfigured(error) {
            self.next
                .clamp(Self::LONGEST, Self::LONGEST_IF_MISCONFIGURED)
        } else {
            self.next.min(Self::LONGEST)
        };
        self.next = Self::FIRST.max(pause * 3 / 2);
        tokio::time::sleep(pause.mul_f64(1.0 - fastrand::f64() / 2.0)).await;
    }
}
