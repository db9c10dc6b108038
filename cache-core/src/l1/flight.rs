//! A flight: the callers on this instance who want one key at one time.
//!
//! One of them leads. The others follow: they wait for its result, or for a turn to lead.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::entry::{Entry, Stamps, VoidFlag, any_superseded};
use crate::runtime::{MonoTime, PollWatchdog};
use crate::telemetry::Level;

/// An error cannot be shared, so every follower of a failing origin needs a turn of its own. The
/// first failure admits one follower and each later one admits this many: a hiccup costs one more
/// load, and a thousand followers are through in seven rounds.
const ADMITTED_PER_FAILURE: usize = 4;

pub(crate) struct Flight {
    pub(super) began: MonoTime,
    /// Watched since `began`. Once one is superseded, the flight takes no new callers.
    pub(crate) stamps: Stamps,
    /// That of its load, under `follow_nested`. It too keeps new callers away.
    pub(crate) void: OnceLock<VoidFlag>,
    /// It is taken after the lock of the table of flights, never before.
    state: Mutex<FlightState>,
    /// Wakes followers: there is a result, a stale entry or a turn to lead.
    pub(crate) changed: Notify,
    /// Wakes a leader that waits for another instance's load.
    pub(crate) claim_ended: Notify,
}

#[derive(Default)]
struct FlightState {
    leaders: usize,
    followers: usize,
    /// How many followers may become leaders now.
    turns: usize,
    failures: u32,
    latest_leader: Option<Arc<PollWatchdog>>,
    result: Option<FlightResult>,
    stale_entry: Option<StaleEntry>,
    /// How many leaders wait for a permit under `max_concurrent_loads`.
    waiting_for_permit: usize,
}

/// What a leader found or loaded.
#[derive(Clone)]
pub(crate) struct FlightResult {
    pub(crate) entry: Arc<Entry>,
    pub(crate) level: Level,
    /// When the read or load that gave it began.
    pub(crate) began: MonoTime,
    /// The load was kept out of the cache, as by a hold-off, since it may have the old row.
    pub(crate) refused: bool,
    /// A dependency, or a tag that only its result named, was invalidated during the load.
    pub(crate) overtaken: bool,
}

impl FlightResult {
    /// The result of a flight that needed no load.
    pub(crate) fn found(entry: Arc<Entry>, level: Level, began: MonoTime) -> Self {
        Self {
            entry,
            level,
            began,
            refused: false,
            overtaken: false,
        }
    }
}

/// The entry that a flight is to replace, and the level that had it.
pub(crate) type StaleEntry = (Arc<Entry>, Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Follower,
    Leader,
    FailedLeader,
}

/// What a follower is to do next.
pub(crate) enum NextStep {
    Wait,
    Lead,
    Take(FlightResult),
}

impl Flight {
    /// A flight that its first caller will lead.
    pub(super) fn new(began: MonoTime, stamps: Stamps) -> Arc<Self> {
        Arc::new(Self {
            began,
            stamps,
            void: OnceLock::new(),
            state: Mutex::new(FlightState {
                turns: 1,
                ..FlightState::default()
            }),
            changed: Notify::new(),
            claim_ended: Notify::new(),
        })
    }

    pub(super) fn is_superseded(&self) -> bool {
        any_superseded(&self.stamps) || self.void.get().is_some_and(VoidFlag::is_set)
    }

    pub(crate) fn failures(&self) -> u32 {
        self.state.lock().failures
    }

    pub(crate) fn result(&self) -> Option<FlightResult> {
        self.state.lock().result.clone()
    }

    pub(super) fn stale_entry(&self) -> Option<StaleEntry> {
        self.state.lock().stale_entry.clone()
    }

    pub(crate) fn set_stale_entry(&self, stale_entry: Option<StaleEntry>) {
        self.state.lock().stale_entry = stale_entry;
        self.changed.notify_waiters();
    }

    pub(crate) fn is_waiting_for_permit(&self) -> bool {
        self.state.lock().waiting_for_permit > 0
    }

    /// Notes that a leader waits for a permit, until the guard is dropped.
    pub(crate) fn wait_for_permit(&self) -> PermitWait<'_> {
        self.state.lock().waiting_for_permit += 1;
        self.changed.notify_waiters();
        PermitWait(self)
    }

    pub(super) fn join(&self) {
        self.state.lock().followers += 1;
    }

    /// A follower that is `overdue` leads whether or not there is a turn.
    pub(super) fn next_step(
        &self,
        follower: &Arc<PollWatchdog>,
        overdue: bool,
        now: MonoTime,
    ) -> NextStep {
        let mut state = self.state.lock();
        if let Some(result) = &state.result {
            return NextStep::Take(result.clone());
        }
        let abandoned = |leader: &Arc<PollWatchdog>| leader.is_abandoned(now);
        if state.turns == 0 && !overdue && !state.latest_leader.as_ref().is_some_and(abandoned) {
            return NextStep::Wait;
        }
        state.turns = state.turns.saturating_sub(1);
        state.followers -= 1;
        state.leaders += 1;
        state.latest_leader = Some(Arc::clone(follower));
        NextStep::Lead
    }

    pub(super) fn finish(&self, result: FlightResult) {
        self.state.lock().result.get_or_insert(result);
        self.changed.notify_waiters();
    }

    /// Says whether the flight is now empty.
    pub(super) fn leave(&self, role: Role) -> bool {
        let mut state = self.state.lock();
        let turns_before = state.turns;
        match role {
            Role::Follower => state.followers -= 1,
            Role::Leader => state.leaders -= 1,
            Role::FailedLeader => {
                state.leaders -= 1;
                state.failures = state.failures.saturating_add(1);
                let first = state.failures == 1;
                let admitted = if first { 1 } else { ADMITTED_PER_FAILURE };
                state.turns = (state.turns + admitted).min(state.followers);
            }
        }
        if state.leaders == 0 {
            state.turns = state.turns.max(1);
        }
        let empty = state.leaders == 0 && state.followers == 0;
        let more_turns = state.turns > turns_before && state.result.is_none();
        drop(state);
        if more_turns {
            self.changed.notify_waiters();
        }
        empty
    }
}

pub(crate) struct PermitWait<'a>(&'a Flight);

impl Drop for PermitWait<'_> {
    fn drop(&mut self) {
        self.0.state.lock().waiting_for_permit -= 1;
    }
}
