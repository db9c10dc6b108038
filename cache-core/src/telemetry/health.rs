//! The health of an instance: its connection to its store, and its feeds.

use serde::Serialize;

use super::feed::FeedHealth;
use crate::store::{StoreError, StoreErrorKind};

/// A snapshot of an instance's health.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Health {
    pub(crate) state: State,
    pub(crate) backlog: usize,
    pub(crate) gaps: u64,
    /// Not serialized: it names servers, and a health route may be public.
    #[serde(skip)]
    pub(crate) error: Option<StoreError>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) feeds: Vec<FeedHealth>,
}

/// How an instance stands with its store and its feeds. Cached calls are answered in every state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// It reaches the store and receives the fleet's invalidations, or it has no store.
    Healthy,
    /// It reaches the store, but cannot receive the fleet's invalidations or deliver its own. That
    /// includes an instance whose runtime has stopped. Or a [feed is behind](FeedHealth::is_behind), or a
    /// pending write cannot be decrypted.
    Degraded,
    /// The breaker is open: calls do not wait for the store, and invalidations queue.
    Down,
    /// It has been shut down: calls run their bodies.
    Closed,
}

impl Health {
    /// The state.
    #[must_use]
    pub fn state(&self) -> State {
        self.state
    }

    /// How many invalidations have yet to reach the store.
    #[must_use]
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    /// How often the instance has dropped L1 because it may have missed an invalidation.
    #[must_use]
    pub fn gaps(&self) -> u64 {
        self.gaps
    }

    /// Why the latest heartbeat failed or none was sent, or else why the store has not taken the
    /// writes that are queued, or else why a pending write waits, or a feed is behind.
    #[must_use]
    pub fn error(&self) -> Option<&StoreError> {
        self.error.as_ref()
    }

    /// The feeds that run on this instance, by name.
    #[must_use]
    pub fn feeds(&self) -> &[FeedHealth] {
        &self.feeds
    }

    /// Adds the instance's feeds to the health of its store.
    pub(crate) fn with_feeds(mut self, feeds: Vec<FeedHealth>) -> Self {
        let behind = feeds.iter().find(|it| it.is_behind());
        if let Some(feed) = behind.filter(|_| self.state != State::Closed) {
            if self.state == State::Healthy {
                self.state = State::Degraded;
            }
            let (name, cause) = (feed.name(), feed.error().unwrap_or_default());
            let message = format!("the change feed {name} is behind: {cause}");
            self.error
                .get_or_insert(StoreError::new(StoreErrorKind::Unavailable, message));
        }
        Self { feeds, ..self }
    }
}
