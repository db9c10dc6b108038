//! Feeds: tasks outside this crate that invalidate from a log of changes. They report how far they
//! have come, which decides both their health and how far the caches are trusted.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use crate::runtime::{Clock, LatestTime, MonoTime};

const ABANDONED: &str = "its handle was dropped, so it no longer runs; keep the handle for as long as \
    the caches are in use";
const LATE: &str = "it has not caught up with the log";

/// That entries are refused for a feed's sake is logged once in this time.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// A snapshot of one feed's health, as this instance sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FeedHealth {
    name: String,
    leader: bool,
    lag: Duration,
    behind: bool,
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

    /// Whether it lags so far that caches reload their entries, and the state is `Degraded`.
    #[must_use]
    pub fn is_behind(&self) -> bool {
        self.behind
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

/// What a feed reports through. While it is behind, no cache on the instance serves an entry that is
/// older than its `degraded_ttl`, or its `outage_ttl` if it has one.
///
/// Dropping it leaves the feed behind until another of its name has caught up, since nothing
/// invalidates any more. To do without the feed, call [`unregister`](Self::unregister).
#[derive(Debug)]
pub struct FeedReporter {
    feeds: Arc<Feeds>,
    id: u64,
}

#[derive(Debug)]
struct Report {
    id: u64,
    name: String,
    registered: MonoTime,
    leader: bool,
    /// `None` until the feed has caught up for the first time.
    complete_until: Option<MonoTime>,
    clears: u64,
    errors: u64,
    error: Option<String>,
    is_abandoned: bool,
}

impl FeedReporter {
    /// Says whether this instance reads the log for the fleet.
    pub fn set_leader(&self, leader: bool) {
        self.update(|report| report.leader = leader);
    }

    /// Says that every change made before `time` has been invalidated. The lag counts from then.
    pub fn set_complete_until(&self, time: Instant) {
        let time = self.feeds.clock.mono_time().window_start(time.elapsed());
        self.feeds.change(|reports| {
            let Some(own) = reports.iter_mut().find(|it| it.id == self.id) else {
                return;
            };
            // 0 stands for "never" in `Feeds::complete_until`.
            own.complete_until = Some(time.max(MonoTime(1)));
            let name = own.name.clone();
            reports.retain(|it| !(it.is_abandoned && it.name == name));
        });
    }

    /// Says what is wrong now, or that nothing is. Each `Some` counts as one error.
    pub fn set_error(&self, error: Option<String>) {
        self.update(|report| {
            report.errors += u64::from(error.is_some());
            report.error = error;
        });
    }

    /// Counts a clear that was made because no row told what to evict.
    pub fn count_clear(&self) {
        self.update(|report| report.clears += 1);
    }

    /// Takes the feed out of health and metrics. The caches no longer depend on it.
    pub fn unregister(&self) {
        self.feeds
            .change(|reports| reports.retain(|it| it.id != self.id));
    }

    fn update(&self, change: impl FnOnce(&mut Report)) {
        let mut reports = self.feeds.reports.lock();
        if let Some(report) = reports.iter_mut().find(|it| it.id == self.id) {
            change(report);
        }
    }
}

impl Drop for FeedReporter {
    fn drop(&mut self) {
        self.update(|report| {
            (report.is_abandoned, report.leader) = (true, false);
            report.error = Some(ABANDONED.to_owned());
        });
    }
}

/// The feeds of one instance.
#[derive(Debug)]
pub(crate) struct Feeds {
    /// The earliest `complete_until` of all reports: 0 if one has none, and `MAX` without a report.
    /// It changes only under their lock.
    complete_until: AtomicU64,
    reports: Mutex<Vec<Report>>,
    next_id: AtomicU64,
    quiet_until: LatestTime,
    clock: Clock,
}

impl Feeds {
    pub(crate) fn new(clock: Clock) -> Self {
        Self {
            complete_until: AtomicU64::new(u64::MAX),
            reports: Mutex::default(),
            next_id: AtomicU64::new(0),
            quiet_until: LatestTime::default(),
            clock,
        }
    }

    /// Every feed has invalidated each change from before this time. `None` if one has never caught up.
    #[inline]
    pub(crate) fn complete_until(&self) -> Option<MonoTime> {
        let time = self.complete_until.load(Ordering::Acquire);
        (time != 0).then_some(MonoTime(time))
    }

    pub(crate) fn register(self: &Arc<Self>, name: &str) -> FeedReporter {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let report = Report {
            id,
            name: name.to_owned(),
            registered: self.clock.mono_time(),
            leader: false,
            complete_until: None,
            clears: 0,
            errors: 0,
            error: None,
            is_abandoned: false,
        };
        self.change(|reports| reports.push(report));
        let feeds = Arc::clone(self);
        FeedReporter { feeds, id }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.complete_until() == Some(MonoTime::MAX)
    }

    /// One for each name, since two series must not have the same labels. Of several feeds with one
    /// name it shows one that runs, and of those one that is behind, or else the leader.
    pub(crate) fn health(&self, max_lag: Duration) -> Vec<FeedHealth> {
        let (reports, now) = (self.reports.lock(), self.clock.mono_time());
        let health = |it: &Report| (it.is_abandoned, it.health(now, max_lag));
        let mut all: Vec<_> = reports.iter().map(health).collect();
        all.sort_by_key(|(is_abandoned, it)| {
            (it.name.clone(), *is_abandoned, !it.behind, !it.leader)
        });
        all.dedup_by(|a, b| a.1.name == b.1.name);
        all.into_iter().map(|(_, health)| health).collect()
    }

    /// For a read that has refused an entry. A feed cannot log this itself once it has been dropped,
    /// and its drop alone is no mistake, since every process ends so.
    pub(crate) fn log_behind(&self, now: MonoTime) {
        if now < self.quiet_until.get() {
            return;
        }
        self.quiet_until.raise(now + LOG_INTERVAL);
        let reports = self.reports.lock();
        let last = reports.iter().min_by_key(|it| it.complete_until);
        let last = last.map(|it| (it.name.clone(), it.error.clone()));
        drop(reports);
        if let Some((feed, error)) = last {
            let cause = error.as_deref().unwrap_or(LATE);
            tracing::warn!(
                feed,
                cause,
                "a change feed is behind, so caches reload their entries"
            );
        }
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Report>)) {
        let mut reports = self.reports.lock();
        change(&mut reports);
        let times = reports
            .iter()
            .map(|it| it.complete_until.unwrap_or_default());
        let earliest = times.min().unwrap_or(MonoTime::MAX);
        self.complete_until.store(earliest.0, Ordering::Release);
    }
}

impl Report {
    fn health(&self, now: MonoTime, max_lag: Duration) -> FeedHealth {
        let lag = now.since(self.complete_until.unwrap_or(self.registered));
        let behind = self.is_abandoned || self.complete_until.is_none() || lag > max_lag;
        let error = self.error.clone();
        let error = error.or_else(|| behind.then(|| LATE.to_owned()));
        FeedHealth {
            name: self.name.clone(),
            leader: self.leader,
            lag,
            behind,
            clears: self.clears,
            errors: self.errors,
            failing: error.is_some(),
            error,
        }
    }
}
