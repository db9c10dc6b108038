//! The pause before a reconnect.

use std::time::Duration;

use cache_core::store::StoreError;

use crate::error::is_misconfigured;

/// Linear back-off that starts at zero, with jitter so that a fleet does not reconnect all at once.
#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
}

impl Backoff {
    const STEP: Duration = Duration::from_millis(20);
    const MAX: Duration = Duration::from_millis(250);
    const AFTER_MISCONFIGURATION: Duration = Duration::from_secs(1);

    /// Call this once a connection has stayed up for a while.
    pub(super) fn reset(&mut self) {
        self.failures = 0;
    }

    pub(super) async fn wait(&mut self, error: &StoreError) {
        tracing::debug!(%error, "connecting to Redis again");
        let pause = if is_misconfigured(error) {
            Self::AFTER_MISCONFIGURATION
        } else {
            Self::STEP.saturating_mul(self.failures).min(Self::MAX)
        };
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(pause.mul_f64(1.0 - fastrand::f64() / 2.0)).await;
    }
}
