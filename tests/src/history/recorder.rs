//! An instance's line to its judge.

use std::time::Duration;

use async_trait::async_trait;

use super::event::Event;
use super::model::Revision;

/// Takes one instance's events to the [`Ledger`](super::Ledger), in order.
#[async_trait]
pub trait Recorder: Send + Sync {
    /// Returns once the ledger has the event, with the ledger's answer.
    async fn record(&self, event: Event) -> Option<Revision>;

    /// How late one of the instance's own timers may fire.
    fn margin(&self) -> Duration;
}
