//! How a background task publishes a connection, or the reason why it has none.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::error::{Result, unavailable};

/// The result of the latest attempt to connect or to discover. `None` until the first has ended.
pub(super) struct LastAttempt<T>(RwLock<Option<Result<Arc<T>>>>);

impl<T> LastAttempt<T> {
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
