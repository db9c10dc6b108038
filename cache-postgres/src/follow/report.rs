//! Tells the manager's health and the log how the feed is doing.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use cache_core::FeedReporter;
use parking_lot::Mutex;

use crate::error::FeedError;
use crate::setup::FeedName;

/// What keeps happening is logged once in this time.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Report {
    feed: FeedName,
    reporter: Weak<FeedReporter>,
    /// The lines that were logged lately, and when.
    logged: Mutex<Vec<(String, Instant)>>,
}

/// This instance is reported as the leader while this lives.
pub(super) struct Leading<'a>(&'a Report);

impl Report {
    pub(crate) fn new(feed: &FeedName, reporter: &Arc<FeedReporter>) -> Self {
        Self {
            feed: feed.clone(),
            reporter: Arc::downgrade(reporter),
            logged: Mutex::default(),
        }
    }

    pub(super) fn leading(&self) -> Leading<'_> {
        let feed = self.feed.as_str();
        tracing::info!(feed, "this instance leads the change feed");
        self.update(|it| it.set_leader(true));
        Leading(self)
    }

    pub(super) fn complete_until(&self, time: Instant) {
        self.update(|it| it.set_complete_until(time));
    }

    pub(super) fn set_error(&self, error: Option<&FeedError>) {
        let error = error.map(ToString::to_string);
        if let Some(error) = &error {
            self.warn(format!("the change feed has an error: {error}"));
        }
        self.update(|it| it.set_error(error));
    }

    pub(super) fn cleared(&self, what: &str, reason: &str) {
        self.warn(format!("the change feed clears {what}: {reason}"));
        self.update(FeedReporter::count_clear);
    }

    fn warn(&self, line: String) {
        let mut logged = self.logged.lock();
        logged.retain(|(_, time)| time.elapsed() < LOG_INTERVAL);
        if !logged.iter().any(|(earlier, _)| *earlier == line) {
            tracing::warn!(feed = self.feed.as_str(), "{line}");
            logged.push((line, Instant::now()));
        }
    }

    fn update(&self, change: impl FnOnce(&FeedReporter)) {
        if let Some(reporter) = self.reporter.upgrade() {
            change(&reporter);
        }
    }
}

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        self.0.update(|it| it.set_leader(false));
    }
}
