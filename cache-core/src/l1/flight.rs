//! A flight: the callers on this instance who want one key at one time.
//!
//! One of them leads. The rest wait for its answer, or for a turn to lead.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::entry::{Entry, Stamps};
use crate::runtime::{MonoTime, PollWatchdog};
use crate::telemetry::Level;

/// An error cannot be shared, so every waiter on a failing origin needs a turn of its own. The first
/// failure admits one waiter and each later one admits this many: a hiccup costs one more load, and
/// a thousand waiters are through in seven rounds.
const ADMITTED_PER_FAILURE: usize = 4;

pub(crate) struct Flight {
    pub(crate) began: MonoTime,
    /// Watched since `began`. Once one is void, the flight takes no new joiners.
    pub(crate) stamps: Stamps,
    /// Guards who is aboard. It is taken after the table's lock, never before.
    crew: Mutex<FlightState>,
    /// Wakes waiters: there is an answer, an incumbent or a turn.
    pub(crate) news: Notify,
    /// Wakes a leader that waits for another instance: the claim has ended.
    pub(crate) settled: Notify,
}

#[derive(Default)]
struct FlightState {
    leaders: usize,
    waiters: usize,
    /// How many waiters may become leaders now.
    turns: usize,
    failures: u32,
    latest_leader: Option<Arc<PollWatchdog>>,
    landing: Option<FlightResult>,
    /// The entry that the flight is to replace, if it is still good for something.
    incumbent: Option<FlightResult>,
    /// How many leaders wait for a place under `max_concurrent_loads`.
    queued: usize,
}

/// A flight's answer.
#[derive(Clone)]
pub(crate) struct FlightResult {
    pub(crate) entry: Arc<Entry>,
    pub(crate) level: Level,
    /// When the read or load that gave it began.
    pub(crate) began: MonoTime,
    /// Whether the load was kept out of the cache, as by a hold-off, since it may have the old row.
    pub(crate) refused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Waiter,
    Leader,
    FailedLeader,
}

/// What a waiter is to do next.
pub(crate) enum NextStep {
    Wait,
    Lead,
    Take(FlightResult),
}

impl Flight {
    /// A flight whose first passenger will find a turn free.
    pub(crate) fn new(began: MonoTime, stamps: Stamps) -> Self {
        Self {
            began,
            stamps,
            crew: Mutex::new(FlightState {
                turns: 1,
                ..FlightState::default()
            }),
            news: Notify::new(),
            settled: Notify::new(),
        }
    }

    pub(crate) fn failures(&self) -> u32 {
        self.crew.lock().failures
    }

    pub(crate) fn landing(&self) -> Option<FlightResult> {
        self.crew.lock().landing.clone()
    }

    pub(crate) fn incumbent(&self) -> Option<FlightResult> {
        self.crew.lock().incumbent.clone()
    }

    pub(crate) fn set_incumbent(&self, incumbent: Option<FlightResult>) {
        self.crew.lock().incumbent = incumbent;
        self.news.notify_waiters();
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.crew.lock().queued > 0
    }

    /// A leader waits for a place until the guard is dropped.
    pub(crate) fn queue(&self) -> Queued<'_> {
        self.crew.lock().queued += 1;
        self.news.notify_waiters();
        Queued(self)
    }

    pub(crate) fn board(&self) {
        self.crew.lock().waiters += 1;
    }

    /// A waiter that is `overdue` leads whether or not there is a turn.
    pub(crate) fn cue(&self, waiter: &Arc<PollWatchdog>, overdue: bool, now: MonoTime) -> NextStep {
        let mut crew = self.crew.lock();
        if let Some(landing) = &crew.landing {
            return NextStep::Take(landing.clone());
        }
        let deserted = |leader: &Arc<PollWatchdog>| leader.is_abandoned(now);
        if crew.turns == 0 && !overdue && !crew.latest_leader.as_ref().is_some_and(deserted) {
            return NextStep::Wait;
        }
        crew.turns = crew.turns.saturating_sub(1);
        crew.waiters -= 1;
        crew.leaders += 1;
        crew.latest_leader = Some(Arc::clone(waiter));
        NextStep::Lead
    }

    pub(crate) fn land(&self, landing: FlightResult) {
        self.crew.lock().landing.get_or_insert(landing);
        self.news.notify_waiters();
    }

    /// Says whether the flight is now empty.
    pub(crate) fn leave(&self, role: Role) -> bool {
        let mut crew = self.crew.lock();
        let turns_before = crew.turns;
        match role {
            Role::Waiter => crew.waiters -= 1,
            Role::Leader => crew.leaders -= 1,
            Role::FailedLeader => {
                crew.leaders -= 1;
                crew.failures = crew.failures.saturating_add(1);
                let first = crew.failures == 1;
                let admitted = if first { 1 } else { ADMITTED_PER_FAILURE };
                crew.turns = (crew.turns + admitted).min(crew.waiters);
            }
        }
        if crew.leaders == 0 {
            crew.turns = crew.turns.max(1);
        }
        let empty = crew.leaders == 0 && crew.waiters == 0;
        let more_turns = crew.turns > turns_before && crew.landing.is_none();
        drop(crew);
        if more_turns {
            self.news.notify_waiters();
        }
        empty
    }
}

pub(crate) struct Queued<'a>(&'a Flight);

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.crew.lock().queued -= 1;
    }
}
