//! How a task that keeps something connected is doing.

use std::sync::Arc;
use std::time::Duration;

use cache_core::store::StoreError;
use parking_lot::RwLock;

use crate::error::{Result, is_misconfigured, unavailable};

/// What the latest attempt gave, once there has been one.
pub(super) struct Status<T>(RwLock<Option<Result<Arc<T>>>>);

impl<T> Status<T> {
    pub(super) fn pending() -> Self {
        Self(RwLock::new(None))
    }

    pub(super) fn set(&self, outcome: Result<Arc<T>>) {
        *self.0.write() = Some(outcome);
    }

    pub(super) fn get(&self) -> Result<Arc<T>> {
        let outcome = self.0.read().clone();
        outcome.unwrap_or_else(|| Err(unavailable("Redis has not answered yet")))
    }

    pub(super) fn outcome(&self) -> Option<Result<()>> {
        let outcome = self.0.read().clone();
        outcome.map(|outcome| outcome.map(drop))
    }
}

/// Paces attempts to reconnect: the first comes at once, and a fleet's do not come in step.
#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
}

impl Backoff {
    const STEP: Duration = Duration::from_millis(20);
    const LONGEST: Duration = Duration::from_millis(250);
    const AFTER_A_MISTAKE: Duration = Duration::from_secs(1);

    /// Call this once a connection has lasted.
    pub(super) fn reset(&mut self) {
        self.failures = 0;
    }

    pub(super) async fn wait(&mut self, error: &StoreError) {
        tracing::debug!(%error, "connecting to Redis again");
        let pause = if is_misconfigured(error) {
            Self::AFTER_A_MISTAKE
        } else {
            Self::STEP.saturating_mul(self.failures).min(Self::LONGEST)
        };
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(pause.mul_f64(1.0 - fastrand::f64() / 2.0)).await;
    }
}
