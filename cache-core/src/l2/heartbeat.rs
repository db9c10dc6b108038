//! The heartbeat: it confirms that nothing was missed, renews the lease, sets the clock offset and
//! closes the breaker.

use std::mem::replace;
use std::time::Duration;

use tokio::time::timeout;

use super::budget::Budget;
use super::client::{Link, Unanswered};
use super::leases::LEASE;
use crate::config::{Consistency, Policy};
use crate::runtime::MonoTime;
use crate::store::{Beat, StoreError, StoreErrorKind};
use crate::telemetry::State;

const INTERVAL: Duration = Duration::from_millis(500);
const INTERVAL_IN_TROUBLE: Duration = Duration::from_millis(100);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// An echo or a delivery that takes this long is taken to be stuck.
const OVERDUE: Duration = Duration::from_millis(400);

/// What the caches in use ask of the heartbeat, and how it has gone lately.
pub(super) struct HeartbeatState {
    interval: Duration,
    wants_lease: bool,
    /// The oldest answered heartbeat whose echo may be outstanding: when it was sent and answered.
    awaited: (MonoTime, MonoTime),
    last_answered: MonoTime,
    failures_in_a_row: u32,
    last_error: Option<StoreError>,
    logged: State,
    /// Whether this outage has been put down to a mistake, which waiting will not mend.
    logged_mistake: bool,
}

impl Default for HeartbeatState {
    fn default() -> Self {
        Self {
            interval: INTERVAL,
            wants_lease: false,
            awaited: Default::default(),
            last_answered: MonoTime::default(),
            failures_in_a_row: 0,
            last_error: None,
            logged: State::Healthy,
            logged_mistake: false,
        }
    }
}

impl Link {
    /// Makes the heartbeat good enough for a cache with this policy.
    pub(crate) fn serve(&self, policy: &Policy) {
        let mut rhythm = self.rhythm.lock();
        let interval = (policy.degraded_ttl / 3).clamp(SHORTEST_INTERVAL, rhythm.interval);
        let wants_lease = rhythm.wants_lease || policy.consistency == Consistency::Strict;
        if (interval, wants_lease) != (rhythm.interval, rhythm.wants_lease) {
            (rhythm.interval, rhythm.wants_lease) = (interval, wants_lease);
            self.follower.beat_due.notify_one();
        }
    }

    /// Forgets what [`Self::serve`] was told.
    pub(crate) fn relax(&self) {
        let mut rhythm = self.rhythm.lock();
        (rhythm.interval, rhythm.wants_lease) = (INTERVAL, false);
    }

    pub(crate) async fn keep_beating(&self) {
        loop {
            let interval = match self.log_state() {
                State::Healthy if !self.lacks_lease() => INTERVAL,
                _ => INTERVAL_IN_TROUBLE,
            };
            let interval = interval.min(self.rhythm.lock().interval);
            _ = timeout(interval, self.follower.beat_due.notified()).await;
            // A store that is too slow for calls can still take the backlog.
            let mut budget = if self.breaker.is_closed() {
                self.budget()
            } else {
                self.patience()
            };
            _ = self.beat(&mut budget).await;
        }
    }

    /// One heartbeat. Gives the tick that its echo will confirm.
    pub(super) async fn beat(&self, budget: &mut Budget) -> Result<MonoTime, Unanswered> {
        let sent = self.clock.event_time();
        let sent_at = self.clock.ttl_time();
        // An instance that cannot hear cannot acknowledge: its lease would only delay writers.
        let lease = (self.wants_lease() && self.is_hearing()).then_some(LEASE);
        if lease.is_some() {
            self.follower.leases.requested(sent);
        }
        let heartbeat = self.session.heartbeat(Beat::new(sent.0, lease));
        let allowed = budget.left();
        let pulse = self.attempt(budget, heartbeat).await;
        let prompt = allowed.saturating_sub(budget.left()) < self.budget().left();
        self.note_beat(sent, pulse.as_ref().err());
        let pulse = pulse?;
        let received_at = self.clock.ttl_time();
        self.offset.observe(pulse.time, sent_at, received_at);
        if pulse.leases {
            self.follower.leases.note_use();
        }
        if !self.breaker.is_closed() {
            self.deliver_backlog().await;
            if prompt {
                self.resume();
            }
        }
        Ok(sent)
    }

    /// Whether echoes arrive.
    pub(super) fn is_hearing(&self) -> bool {
        let (sent, answered) = self.rhythm.lock().awaited;
        self.confirmed() >= sent || self.clock.mono_time().since(answered) < OVERDUE
    }

    pub(crate) fn state(&self) -> State {
        let now = self.clock.mono_time();
        let stuck = |queued| now.since(queued) >= OVERDUE;
        if !self.breaker.is_closed() {
            State::Down
        } else if !self.is_hearing()
            || self.backlog.oldest().is_some_and(stuck)
            || self.rhythm.lock().failures_in_a_row > 2
        {
            State::Degraded
        } else {
            State::Healthy
        }
    }

    /// Why the latest heartbeat failed, if it did.
    pub(crate) fn error(&self) -> Option<StoreError> {
        self.rhythm.lock().last_error.clone()
    }

    pub(super) fn last_answered_beat(&self) -> MonoTime {
        self.rhythm.lock().last_answered
    }

    fn wants_lease(&self) -> bool {
        self.rhythm.lock().wants_lease
    }

    fn lacks_lease(&self) -> bool {
        self.wants_lease() && !self.holds_lease(self.clock.mono_time())
    }

    fn note_beat(&self, sent: MonoTime, failure: Option<&Unanswered>) {
        let mut rhythm = self.rhythm.lock();
        if let Some(failure) = failure {
            rhythm.failures_in_a_row = rhythm.failures_in_a_row.saturating_add(1);
            rhythm.last_error = Some(failure.to_error());
            return;
        }
        (rhythm.failures_in_a_row, rhythm.last_error) = (0, None);
        rhythm.last_answered = sent;
        if self.confirmed() >= rhythm.awaited.0 {
            rhythm.awaited = (sent, self.clock.mono_time());
        }
    }

    fn log_state(&self) -> State {
        let (state, error) = (self.state(), self.error());
        let is_mistake = |it: &StoreError| it.kind() == StoreErrorKind::Misconfigured;
        let mut rhythm = self.rhythm.lock();
        let changed = replace(&mut rhythm.logged, state) != state;
        let mistaken =
            error.as_ref().is_some_and(is_mistake) && !replace(&mut rhythm.logged_mistake, true);
        rhythm.logged_mistake &= error.is_some();
        drop(rhythm);

        let cause = error.as_ref().map(tracing::field::display);
        let backlog = self.backlog.len();
        if mistaken {
            tracing::error!(cause, "the cache store refuses this instance");
        }
        match state {
            _ if !changed => {}
            State::Healthy => tracing::info!("the cache store is healthy again"),
            State::Degraded => tracing::warn!(cause, backlog, "the cache store is degraded"),
            _ => tracing::warn!(cause, backlog, "the cache store is down"),
        }
        state
    }
}
