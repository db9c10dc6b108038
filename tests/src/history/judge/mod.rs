//! Holds a history to the promises, one event at a time and in bounded memory.

mod freshness;
mod limit;
mod loads;
mod order;
mod progress;
mod provenance;
mod replica;
mod scene;
mod weather;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::event::Event;
use super::model::Revision;
use super::op::Op;
use super::setup::Setup;
use freshness::{Answers, Freshness};
use scene::Scene;

/// What a history can break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    /// L2 holds nothing older than an invalidation that has reached it.
    NoLateFill,
    /// An instance sees its own writes.
    ReadYourWrites,
    /// A healthy instance follows a write as soon as the message can have come.
    PromptFollowing,
    /// Any instance follows a write within `degraded_ttl`.
    BoundedStaleness,
    /// On a strict cache, every instance has followed a write that has returned.
    Strict,
    /// A key is loaded once.
    OneLoad,
    /// No call hangs or panics.
    CallsEnd,
    /// Queued invalidations arrive.
    QueueDrains,
    /// A value belongs to the key, cache and namespace that were asked for.
    RightValue,
    /// A value that is served stale may have been purged, but never evicted.
    NeverEvicted,
    /// A forced refresh gives nothing older than the origin had when it began.
    Refreshed,
    /// A transaction sees its own writes, and nobody else does before its commit.
    Isolation,
    /// An instance runs no more loads at once than `max_concurrent_loads`.
    LoadLimit,
    /// In L2, an older row version never replaces a newer one.
    RowOrder,
}

impl Promise {
    /// Every promise.
    pub const ALL: [Self; 14] = [
        Self::NoLateFill,
        Self::ReadYourWrites,
        Self::PromptFollowing,
        Self::BoundedStaleness,
        Self::Strict,
        Self::OneLoad,
        Self::CallsEnd,
        Self::QueueDrains,
        Self::RightValue,
        Self::NeverEvicted,
        Self::Refreshed,
        Self::Isolation,
        Self::LoadLimit,
        Self::RowOrder,
    ];
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// Which one.
    pub promise: Promise,
    /// How.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "violation of {:?}: {}", self.promise, self.detail)
    }
}

/// What the judge grants to the network and the machine.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// How long a message may take while there is no fault.
    pub message: Duration,
    /// Added to the time that a call, or a recovery, may take. It excuses no stale read.
    pub scheduling: Duration,
}

/// How much a history has shown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Reads that began.
    pub reads: u64,
    /// Writes that began.
    pub writes: u64,
    /// Calls that were dropped.
    pub cancellations: u64,
    /// Loads that began.
    pub loads: u64,
    /// How often each promise applied, with no exception to excuse it.
    pub checks: BTreeMap<Promise, u64>,
}

impl Tally {
    /// Adds the counts of another history.
    pub fn add(&mut self, other: &Self) {
        self.reads += other.reads;
        self.writes += other.writes;
        self.cancellations += other.cancellations;
        self.loads += other.loads;
        for (promise, count) in &other.checks {
            *self.checks.entry(*promise).or_default() += count;
        }
    }
}

/// What the rules make of one event.
#[derive(Debug, Default)]
struct Verdict {
    tally: Tally,
    violation: Option<Violation>,
}

impl Verdict {
    fn require(&mut self, promise: Promise, kept: bool, detail: impl FnOnce() -> String) {
        *self.tally.checks.entry(promise).or_default() += 1;
        if !kept {
            self.violation.get_or_insert_with(|| Violation {
                promise,
                detail: detail(),
            });
        }
    }
}

/// Some promises, with whatever they need to remember.
trait Rule: fmt::Debug + Send {
    /// `scene` includes the event, and still has the call that the event finishes.
    fn see(&mut self, event: Event, scene: &Scene, verdict: &mut Verdict);
}

/// The judge of one fleet. It is also the origin, whose versions it needs to know.
#[derive(Debug)]
pub struct Judge {
    scene: Scene,
    rules: Vec<Box<dyn Rule>>,
    verdict: Verdict,
}

impl Judge {
    /// A judge that has seen nothing.
    #[must_use]
    pub fn new(setup: Setup, allowance: Allowance) -> Self {
        Self {
            scene: Scene::new(setup, allowance),
            rules: vec![
                Box::new(provenance::Provenance),
                Box::new(Freshness::of(Answers::Fresh)),
                Box::new(Freshness::of(Answers::Stale)),
                Box::new(limit::Limit),
                Box::<order::Order>::default(),
                Box::<loads::Loads>::default(),
                Box::<progress::Progress>::default(),
            ],
            verdict: Verdict::default(),
        }
    }

    /// Takes the next event, which happened at `now`.
    ///
    /// # Errors
    ///
    /// If it shows that a promise was broken.
    pub fn see(&mut self, now: Duration, event: Event) -> Result<(), Violation> {
        let tally = &mut self.verdict.tally;
        match event {
            Event::Began(_, Op::Read(..), _) => tally.reads += 1,
            Event::Began(_, Op::Write(..), _) => tally.writes += 1,
            Event::Cancelling(_) => tally.cancellations += 1,
            Event::Loading(..) => tally.loads += 1,
            _ => {}
        }
        self.scene.enter(now, event);
        for rule in &mut self.rules {
            rule.see(event, &self.scene, &mut self.verdict);
        }
        self.scene.leave(event);
        self.verdict.violation.take().map_or(Ok(()), Err)
    }

    /// What the origin says to the fetch or commit that was just seen.
    #[must_use]
    pub fn answer(&self, event: Event) -> Option<Revision> {
        match event {
            Event::Fetched(_, row) => Some(self.scene.fetch(row)),
            Event::Committed { call, deletes } => Some(Revision {
                version: self.scene.calls.get(&call)?.committed?,
                deleted: deletes,
            }),
            _ => None,
        }
    }

    pub(super) fn tally(&self) -> &Tally {
        &self.verdict.tally
    }

    pub(super) fn is_idle(&self) -> bool {
        self.scene.calls.is_empty()
    }
}
