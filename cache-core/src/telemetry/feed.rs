//! The health of feeds: tasks outside this crate that invalidate from a log of changes.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

/// A snapshot of one feed's health, as this instance sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FeedHealth {
    name: String,
    leader: bool,
    lag: Duration,
    clears: u64,
    errors: u64,
    failing: bool,
    /// Not serialized: it names servers and tables, and a health route may be public.
    #[serde(skip)]
    error: Option<String>,
}

impl FeedHealth {
    /// The feed's name, which is the `feed` label of its metrics.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether this is the instance that reads the log for the fleet.
    #[must_use]
    pub fn is_leader(&self) -> bool {
        self.leader
    }

    /// Every change that is older than this is known to have been invalidated. It grows while the
    /// feed is stuck, has no leader or cannot be checked.
    #[must_use]
    pub fn lag(&self) -> Duration {
        self.lag
    }

    /// How often the feed has cleared caches here because no row told what to evict.
    #[must_use]
    pub fn clears(&self) -> u64 {
        self.clears
    }

    /// How often the feed has met an error here.
    #[must_use]
    pub fn errors(&self) -> u64 {
        self.errors
    }

    /// What is wrong now, if anything.
    #[must_use]
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }
}

/// What a feed reports its health through. Dropping it takes the feed out of health and metrics.
#[derive(Debug)]
pub struct FeedReporter(Arc<Mutex<Report>>);

#[derive(Debug)]
struct Report {
    name: String,
    leader: bool,
    complete_until: Instant,
    clears: u64,
    errors: u64,
    error: Option<String>,
}

impl FeedReporter {
    /// Says whether this instance reads the log for the fleet.
    pub fn set_leader(&self, leader: bool) {
        self.0.lock().leader = leader;
    }

    /// Says that every change made before `time` has been invalidated. The lag counts from then.
    pub fn set_complete_until(&self, time: Instant) {
        self.0.lock().complete_until = time;
    }

    /// Says what is wrong now, or that nothing is. Each `Some` counts as one error.
    pub fn set_error(&self, error: Option<String>) {
        let mut report = self.0.lock();
        report.errors += u64::from(error.is_some());
        report.error = error;
    }

    /// Counts a clear that was made because no row told what to evict.
    pub fn count_clear(&self) {
        self.0.lock().clears += 1;
    }
}

/// The feeds of one instance.
#[derive(Default)]
pub(crate) struct Feeds(Mutex<Vec<Weak<Mutex<Report>>>>);

impl Feeds {
    pub(crate) fn register(&self, name: &str) -> FeedReporter {
        let report = Arc::new(Mutex::new(Report {
            name: name.to_owned(),
            leader: false,
            complete_until: Instant::now(),
            clears: 0,
            errors: 0,
            error: None,
        }));
        let mut feeds = self.0.lock();
        feeds.retain(|it| it.strong_count() > 0);
        feeds.push(Arc::downgrade(&report));
        FeedReporter(report)
    }

    /// One for each name, since two series must not have the same labels. A leader goes first.
    pub(crate) fn health(&self) -> Vec<FeedHealth> {
        let feeds = self.0.lock();
        let live = feeds.iter().filter_map(Weak::upgrade);
        let mut all: Vec<_> = live.map(|it| it.lock().health()).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name).then(b.leader.cmp(&a.leader)));
        all.dedup_by(|a, b| a.name == b.name);
        all
    }
}

impl Report {
    fn health(&self) -> FeedHealth {
        FeedHealth {
            name: self.name.clone(),
            leader: self.leader,
            lag: self.complete_until.elapsed(),
            clears: self.clears,
            errors: self.errors,
            failing: self.error.is_some(),
            error: self.error.clone(),
        }
    }
}
