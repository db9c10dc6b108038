//! A flight: the callers on this instance who want one key at one time.
//!
//! One of them leads. The others follow: they wait for its result, or for a turn to lead.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::entry::{Refusal, SharedEntry, Stamps, VoidFlag, any_superseded};
use crate::runtime::{MonoTime, PollWatchdog};
use crate::store::{Handover, Token};
use crate::telemetry::Level;

/// An error cannot be shared, so every follower of a failing origin needs a turn of its own. The
/// first failure admits one follower and each later one admits this many: a hiccup costs one more
/// load, and a thousand followers are through in seven rounds.
const ADMITTED_PER_FAILURE: usize = 4;

const HANDOVERS_KEPT: usize = 4;

pub(crate) struct Flight {
    pub(super) began: MonoTime,
    /// Watched since `began`. Once one is superseded, the flight takes no new callers.
    pub(crate) stamps: Stamps,
    /// Set once something that its load has read is invalidated. It too keeps new callers away.
    pub(crate) void: OnceLock<VoidFlag>,
    /// It is taken after the lock of the table of flights, never before.
    state: Mutex<FlightState>,
    /// Lets most flights skip that lock when they are asked for a stale entry.
    has_had_stale_entry: AtomicBool,
    /// A leader's caller has returned with the value, which is yet to be stored.
    has_released_caller: AtomicBool,
    /// Wakes followers: there is a result, a stale entry or a turn to lead.
    pub(crate) changed: Notify,
    /// Wakes a leader that waits for another instance's load.
    claim_ended: Notify,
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
    /// What a leader has loaded, while L2 has not said yet whether that is stored.
    offered: Option<FlightResult>,
    stale_entry: Option<StaleEntry>,
    /// How many leaders wait for a permit under `max_concurrent_loads`.
    waiting_for_permit: usize,
    /// What the latest loads of the key on other instances gave. One may come before the store's
    /// answer that names its claim.
    handovers: Vec<Handover>,
    /// How many such loads have changed the slot as they ended.
    claims_ended: u32,
}

/// What a leader found or loaded.
#[derive(Clone)]
pub(crate) struct FlightResult {
    pub(crate) entry: SharedEntry,
    pub(crate) level: Level,
    /// When the read or load that gave it began.
    pub(crate) began: MonoTime,
    /// Why it enters no cache.
    pub(crate) refusal: Option<Refusal>,
}

impl FlightResult {
    /// The result of a flight that needed no load.
    pub(crate) fn found(entry: SharedEntry, level: Level, began: MonoTime) -> Self {
        Self {
            entry,
            level,
            began,
            refusal: None,
        }
    }
}

/// The entry that a flight is to replace, and the level that had it.
pub(crate) type StaleEntry = (SharedEntry, Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Follower,
    Leader,
    FailedLeader,
    Finished,
}

/// What a follower is to do next.
pub(crate) enum NextStep {
    Wait,
    Lead,
    Take(FlightResult),
}

impl Flight {
    pub(super) fn new(began: MonoTime, stamps: Stamps, leader: &Arc<PollWatchdog>) -> Arc<Self> {
        Arc::new(Self {
            began,
            stamps,
            void: OnceLock::new(),
            state: Mutex::new(FlightState {
                leaders: 1,
                latest_leader: Some(Arc::clone(leader)),
                ..FlightState::default()
            }),
            has_had_stale_entry: AtomicBool::new(false),
            has_released_caller: AtomicBool::new(false),
            changed: Notify::new(),
            claim_ended: Notify::new(),
        })
    }

    pub(super) fn is_superseded(&self) -> bool {
        any_superseded(&self.stamps) || self.void.get().is_some_and(VoidFlag::is_set)
    }

    pub(crate) fn note_caller_released(&self) {
        self.has_released_caller.store(true, Ordering::Release);
    }

    pub(crate) fn has_released_caller(&self) -> bool {
        self.has_released_caller.load(Ordering::Acquire)
    }

    pub(crate) fn failures(&self) -> u32 {
        self.state.lock().failures
    }

    pub(crate) fn result(&self) -> Option<FlightResult> {
        self.state.lock().result.clone()
    }

    pub(super) fn stale_entry(&self) -> Option<StaleEntry> {
        self.has_had_stale_entry
            .load(Ordering::Acquire)
            .then(|| self.state.lock().stale_entry.clone())?
    }

    pub(crate) fn set_stale_entry(&self, stale_entry: Option<StaleEntry>) {
        self.state.lock().stale_entry = stale_entry;
        self.has_had_stale_entry.store(true, Ordering::Release);
        self.changed.notify_waiters();
    }

    pub(super) fn note_claim_ended(&self, handover: Option<&Handover>) {
        let mut state = self.state.lock();
        if let Some(handover) = handover {
            state.handovers.truncate(HANDOVERS_KEPT - 1);
            state.handovers.insert(0, handover.clone());
        }
        if handover.is_none_or(|it| it.is_stored) {
            state.claims_ended = state.claims_ended.wrapping_add(1);
        }
        drop(state);
        self.claim_ended.notify_waiters();
    }

    pub(crate) fn claims_ended(&self) -> u32 {
        self.state.lock().claims_ended
    }

    /// Waits for what the load with the claim `token` gives. `None` once another has changed the
    /// slot, or this one has ended without an entry. `ended_before` is the count from before.
    pub(crate) async fn handover(&self, token: Token, ended_before: u32) -> Option<Handover> {
        loop {
            let ended = self.claim_ended.notified();
            {
                let mut state = self.state.lock();
                let handover = state
                    .handovers
                    .extract_if(.., |it| it.token == token)
                    .next();
                if handover.is_some() || state.claims_ended != ended_before {
                    return handover;
                }
            }
            ended.await;
        }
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

    /// Gives a loaded value to the followers that need not know whether it is stored.
    pub(crate) fn offer(&self, result: FlightResult) {
        self.tell_followers(|state| state.offered = Some(result));
    }

    pub(crate) fn offered(&self) -> Option<FlightResult> {
        self.state.lock().offered.clone()
    }

    pub(super) fn finish(&self, result: FlightResult) {
        self.tell_followers(|state| _ = state.result.get_or_insert(result));
    }

    fn tell_followers(&self, change: impl FnOnce(&mut FlightState)) {
        let mut state = self.state.lock();
        change(&mut state);
        let has_followers = state.followers > 0;
        drop(state);
        if has_followers {
            self.changed.notify_waiters();
        }
    }

    /// Says whether the flight is now empty.
    pub(super) fn leave(&self, role: Role) -> bool {
        let mut state = self.state.lock();
        let turns_before = state.turns;
        match role {
            Role::Follower => state.followers -= 1,
            Role::Leader | Role::Finished => state.leaders -= 1,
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
