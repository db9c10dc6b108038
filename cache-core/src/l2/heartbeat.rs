//! The heartbeat: it confirms that nothing was missed, renews the lease, sets the clock offset and
//! closes the breaker.

use std::collections::BTreeSet;
use std::mem::{replace, take};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use futures_util::future::select;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::budget::Budget;
use super::client::{BACKGROUND_TIMEOUT, StoreClient, Unanswered};
use super::leases::LEASE;
use super::outbox::{MAX_TARGETS, Outbox};
use super::subscriber::Subscriber;
use crate::config::Policy;
use crate::entry::key;
use crate::runtime::MonoTime;
use crate::store::{
    Group, HEARTBEAT_INTERVAL, HeartbeatRequest, Invalidation, LeaseScope, StoreError,
    StoreErrorKind, Target,
};
use crate::telemetry::State;

/// In trouble there are this many heartbeats in each `heartbeat_interval`, or in each 500 ms if that
/// is longer.
const HEARTBEATS_IN_TROUBLE: u32 = 5;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// An echo or a delivery that takes this long is taken to be stuck.
const OVERDUE: Duration = Duration::from_millis(400);

const STOPPED: &str = "the cache's background task does not run, so this instance neither hears \
    the fleet nor delivers its queued writes; build the manager on a runtime that keeps running";

pub(crate) struct Heartbeat {
    client: Arc<StoreClient>,
    subscriber: Arc<Subscriber>,
    outbox: Arc<Outbox>,
    /// The `heartbeat_interval`.
    interval: Duration,
    /// The longest interval that suits every cache in use, and whether one of them is strict.
    needs: Mutex<(Duration, bool)>,
    history: Mutex<History>,
    /// Caches whose L1 is good only until the store is back.
    clear_on_recovery: Mutex<BTreeSet<Group>>,
    /// Set once the background task has been dropped with its runtime. The `Once` logs that a single time.
    task_dropped: OnceLock<Once>,
    is_leaving: AtomicBool,
}

/// How the latest heartbeats have gone.
#[derive(Default)]
struct History {
    /// The oldest answered heartbeat whose echo may be outstanding: when it was sent and answered.
    awaited: (MonoTime, MonoTime),
    failures_in_a_row: u32,
    last_error: Option<StoreError>,
    /// When the latest one ended, in either way.
    ended: MonoTime,
}

impl Heartbeat {
    pub(super) fn new(
        client: Arc<StoreClient>,
        subscriber: Arc<Subscriber>,
        outbox: Arc<Outbox>,
        interval: Duration,
    ) -> Self {
        let interval = interval.max(SHORTEST_INTERVAL);
        Self {
            client,
            subscriber,
            outbox,
            interval,
            needs: Mutex::new((interval, false)),
            history: Mutex::default(),
            clear_on_recovery: Mutex::default(),
            task_dropped: OnceLock::new(),
            is_leaving: AtomicBool::new(false),
        }
    }

    /// Beats often enough for a cache with this policy, and takes a lease if it is strict. Gives the
    /// longest interval that suits the cache. An empty name stands for all caches.
    pub(crate) fn require(&self, cache: &str, policy: &Policy) -> Duration {
        let scope = match cache {
            _ if !policy.is_strict() => None,
            "" => Some(LeaseScope::ALL),
            name => Some(LeaseScope::of(&key::escape(name))),
        };
        self.add_need(scope, policy.degraded_ttl / 3)
    }

    /// Takes a lease that covers `scope` too.
    pub(super) fn require_lease(&self, scope: LeaseScope) {
        self.add_need(Some(scope), Duration::MAX);
    }

    fn add_need(&self, scope: Option<LeaseScope>, interval: Duration) -> Duration {
        let longest = scope.map_or(Duration::MAX, |_| HEARTBEAT_INTERVAL);
        let interval = interval.clamp(SHORTEST_INTERVAL, longest);
        let mut needs = self.needs.lock();
        let more = (interval.min(needs.0), needs.1 || scope.is_some());
        let leases = &self.subscriber.leases;
        let has_grown = leases.widen_scope(scope.unwrap_or_default(), &self.client.clock);
        if replace(&mut *needs, more) != more || has_grown {
            self.subscriber.heartbeat_due.notify_one();
        }
        interval
    }

    /// Forgets what [`Self::require`] was told.
    pub(crate) fn reset_requirements(&self) {
        *self.needs.lock() = (self.interval, false);
    }

    /// The first heartbeat and its echo. A store that is only unreachable is no error.
    pub(crate) async fn first(&self) -> Result<(), StoreError> {
        let budget = Budget::new(self.patient_timeout());
        match self.send(&budget).await {
            Ok(sent) => {
                // The first heartbeat also waits for connections, so its speed says little.
                self.close_breaker();
                budget
                    .spend(
                        BACKGROUND_TIMEOUT,
                        self.subscriber.wait_until_confirmed(sent),
                    )
                    .await;
                Ok(())
            }
            Err(Unanswered::Failed(error)) if is_misconfigured(&error) => Err(error),
            Err(_) => Ok(()),
        }
    }

    /// Tries to hear of every write before `time`, which costs a round trip. Says whether it has.
    pub(crate) async fn confirm(&self, time: MonoTime, budget: &Budget) -> bool {
        let subscriber = &self.subscriber;
        if subscriber.confirmed() < time && self.client.breaker.is_closed() && self.is_hearing() {
            subscriber.heartbeat_due.notify_one();
            budget
                .spend(budget.left() / 2, subscriber.wait_until_confirmed(time))
                .await;
        }
        subscriber.confirmed() >= time
    }

    /// If the store is down, says so, and has this instance drop `cache` when it is back.
    pub(crate) fn clear_on_recovery(&self, cache: &Group) -> bool {
        let mut caches = self.clear_on_recovery.lock();
        let is_down = !self.client.breaker.is_closed();
        caches.extend(is_down.then(|| cache.clone()));
        is_down
    }

    pub(crate) fn state(&self) -> State {
        match self.link_state() {
            State::Healthy if self.client.session.trouble().is_some() => State::Degraded,
            state => state,
        }
    }

    /// The state but for the store's own trouble, which more heartbeats would not mend.
    fn link_state(&self) -> State {
        let now = self.client.clock.mono_time();
        let stuck = |queued| now.since(queued) >= OVERDUE;
        if !self.client.breaker.is_closed() {
            State::Down
        } else if self.has_stopped()
            || !self.is_hearing()
            || self.outbox.backlog.oldest().is_some_and(stuck)
            || self.history.lock().failures_in_a_row > 2
        {
            State::Degraded
        } else {
            State::Healthy
        }
    }

    /// Why the latest heartbeat failed, or else why writes are queued, or else what ails the store.
    pub(crate) fn error(&self) -> Option<StoreError> {
        let stopped = || StoreError::new(StoreErrorKind::Unavailable, STOPPED);
        self.has_stopped()
            .then(stopped)
            .or_else(|| self.history.lock().last_error.clone())
            .or_else(|| self.outbox.backlog.cause())
            .or_else(|| self.client.session.trouble())
            .or_else(|| {
                self.client
                    .is_down()
                    .then(|| Unanswered::TimedOut.to_error())
            })
    }

    /// For a shutdown. A later heartbeat would renew the lease that it gives up.
    pub(super) fn stop(&self) {
        self.is_leaving.store(true, Ordering::SeqCst);
    }

    pub(super) async fn keep_sending(&self) {
        let (mut logged_state, mut logged_refusal) = (State::Healthy, false);
        while !self.is_leaving.load(Ordering::SeqCst) {
            let (state, error) = (self.state(), self.error());
            let cause = error.as_ref().map(tracing::field::display);
            if error.as_ref().is_some_and(is_misconfigured) && !replace(&mut logged_refusal, true) {
                tracing::error!(cause, "the cache store refuses this instance");
            }
            logged_refusal &= error.is_some();
            let backlog = self.outbox.backlog.len();
            match state {
                _ if replace(&mut logged_state, state) == state => {}
                State::Healthy => tracing::info!("the cache store is healthy again"),
                State::Degraded => tracing::warn!(cause, backlog, "the cache store is degraded"),
                _ => tracing::warn!(cause, backlog, "the cache store is down"),
            }

            let (mut interval, wants_lease) = *self.needs.lock();
            let lacks_lease = self.client.clock.mono_time() >= self.subscriber.leases.own_until();
            // Under a slow heartbeat, even one failure must not cost a whole interval.
            let is_retry =
                self.interval > HEARTBEAT_INTERVAL && self.history.lock().failures_in_a_row > 0;
            if is_retry || self.link_state() != State::Healthy || (wants_lease && lacks_lease) {
                let usual = if wants_lease {
                    HEARTBEAT_INTERVAL
                } else {
                    self.interval.max(HEARTBEAT_INTERVAL)
                };
                interval = interval.min(usual / HEARTBEATS_IN_TROUBLE);
            }
            let (due, opened) = (
                self.subscriber.heartbeat_due.notified(),
                self.client.breaker.opened.notified(),
            );
            _ = timeout(interval, select(pin!(due), pin!(opened))).await;
            if self.is_leaving.load(Ordering::SeqCst) {
                break;
            }
            // A store that is too slow for calls can still take the backlog. One that answers calls, and
            // did not answer the last heartbeat in time, may have needed several round trips for that.
            let (breaker, has_failed) = (
                &self.client.breaker,
                self.history.lock().failures_in_a_row > 0,
            );
            let timeout = if !breaker.is_closed() || (has_failed && !breaker.is_failing()) {
                self.patient_timeout()
            } else {
                self.client.timeout()
            };
            _ = self.send(&Budget::new(timeout)).await;
        }
    }

    /// A heartbeat that finds a failover takes up to three round trips, where a call takes one.
    fn patient_timeout(&self) -> Duration {
        BACKGROUND_TIMEOUT.max(self.client.timeout().saturating_mul(3))
    }

    /// One heartbeat. Gives the time that its echo will confirm.
    async fn send(&self, budget: &Budget) -> Result<MonoTime, Unanswered> {
        let (client, leases) = (&self.client, &self.subscriber.leases);
        let (sent, sent_at) = (client.clock.event_time(), client.clock.ttl_time());
        // An instance that cannot hear cannot acknowledge: its lease would only delay writers.
        let wants_lease = self.needs.lock().1;
        let lease = (wants_lease && self.is_hearing()).then_some(LEASE);
        if lease.is_some() {
            leases.requested(sent);
        }
        let (heartbeat, allowed) = (
            client.session.heartbeat(HeartbeatRequest {
                id: sent.0,
                lease,
                scope: leases.scope(),
            }),
            budget.left(),
        );
        let reply = client.call_past_breaker(budget, heartbeat).await;
        let fast_enough_for_calls = allowed.saturating_sub(budget.left()) < client.timeout();
        self.record(sent, reply.as_ref().err());
        let reply = reply?;
        client
            .offset
            .observe(reply.time, sent_at, client.clock.ttl_time());
        if fast_enough_for_calls {
            self.outbox.trim_suspects();
        }
        if reply.leases {
            leases.note_use();
        }
        if !client.breaker.is_closed() {
            // A long delivery must not hold up heartbeats, unless nobody else would make it.
            if !fast_enough_for_calls || self.outbox.backlog.len() <= MAX_TARGETS {
                self.outbox.backlog.deliver(client).await;
            }
            if fast_enough_for_calls {
                self.close_breaker();
            }
            self.history.lock().ended = client.clock.mono_time();
        }
        Ok(sent)
    }

    fn record(&self, sent: MonoTime, failure: Option<&Unanswered>) {
        let mut history = self.history.lock();
        history.ended = self.client.clock.mono_time();
        history.last_error = failure.map(Unanswered::to_error);
        if failure.is_some() {
            history.failures_in_a_row = history.failures_in_a_row.saturating_add(1);
            return;
        }
        history.failures_in_a_row = 0;
        self.outbox.backlog.last_heartbeat.raise(sent);
        if self.subscriber.confirmed() >= history.awaited.0 {
            history.awaited = (sent, self.client.clock.mono_time());
        }
    }

    pub(crate) fn note_task_dropped(&self) {
        self.task_dropped.get_or_init(Once::new);
    }

    /// False once the manager's runtime has shut down.
    fn has_runtime(&self) -> bool {
        self.task_dropped.get().is_none()
    }

    /// For calls to make. Every process drops its runtime as it exits, so that alone is no mistake.
    pub(crate) fn report_if_task_dropped(&self) {
        if let Some(log) = self.task_dropped.get() {
            log.call_once(|| tracing::error!("{STOPPED}"));
        }
    }

    /// Whether heartbeats have stopped, because their runtime is gone or nothing drives it.
    fn has_stopped(&self) -> bool {
        let longest_gap = self.interval + self.patient_timeout() + OVERDUE;
        let gap = self
            .client
            .clock
            .mono_time()
            .since(self.history.lock().ended);
        !self.has_runtime() || gap > longest_gap
    }

    /// Whether echoes arrive.
    fn is_hearing(&self) -> bool {
        let (sent, answered) = self.history.lock().awaited;
        self.subscriber.confirmed() >= sent
            || self.client.clock.mono_time().since(answered) < OVERDUE
    }

    fn close_breaker(&self) {
        let mut caches = self.clear_on_recovery.lock();
        let clear = |cache| Invalidation::Evict(Target::Group(cache));
        let clears: Vec<_> = take(&mut *caches).into_iter().map(clear).collect();
        self.subscriber.inbox.drop_covered(&mut clears.iter());
        self.client.breaker.close();
    }
}

fn is_misconfigured(error: &StoreError) -> bool {
    error.kind() == StoreErrorKind::Misconfigured
}
