//! An instance's link to its store and its fleet. Every store operation passes through here, under
//! a deadline and the breaker.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::backlog::Strikes;
use super::breaker::Breaker;
use super::budget::Budget;
use super::claims::{ClaimGuard, Claims};
use super::deferred::DeferredOps;
use super::follower::Follower;
use super::heartbeat::HeartbeatState;
use super::offset::Offset;
use super::queue::Queue;
use super::touches::Touches;
use crate::instance::Caches;
use crate::runtime::{Clock, MonoTime, PollWatchdog, TtlTime};
use crate::store::{
    Group, InstanceId, Invalidation, Key, Member, Session, Store, StoreError, StoreErrorKind,
    StoreTime, Target,
};

/// The least that background work waits for the store, since no caller is waiting for it.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Link {
    pub(crate) session: Arc<dyn Session>,
    /// Escaped, and empty if there is none.
    pub(crate) namespace: Arc<str>,
    /// Invalidations that have not reached the store. Nothing that they cover is read from it.
    pub(crate) backlog: Queue,
    pub(super) strikes: Mutex<Strikes>,
    /// Caches whose L1 is good only until the store returns.
    pub(super) makeshift: Mutex<BTreeSet<Group>>,
    pub(super) clock: Clock,
    pub(super) local: Arc<Caches>,
    pub(super) timeout: Mutex<Duration>,
    pub(super) breaker: Breaker,
    pub(super) offset: Offset,
    pub(super) rhythm: Mutex<HeartbeatState>,
    pub(super) follower: Arc<Follower>,
    pub(super) claims: Arc<Claims>,
    pub(super) chores: Arc<DeferredOps>,
    pub(super) touches: Touches,
}

/// Why a store operation gave no result.
pub(crate) enum Unanswered {
    /// It was not tried: the breaker is open, or the call has waited enough.
    Skipped,
    TimedOut,
    Failed(StoreError),
}

impl Unanswered {
    pub(super) fn to_error(&self) -> StoreError {
        match self {
            Self::Failed(error) => error.clone(),
            _ => StoreError::new(
                StoreErrorKind::Unavailable,
                "no answer within `store_timeout`",
            ),
        }
    }
}

impl Link {
    /// The link is down until [`Self::join`], or a later heartbeat, succeeds.
    pub(crate) async fn open(
        store: &dyn Store,
        id: InstanceId,
        namespace: Option<Arc<str>>,
        timeout: Duration,
        clock: &Clock,
        local: &Arc<Caches>,
    ) -> Result<Self, StoreError> {
        let chores = Arc::<DeferredOps>::default();
        let follower = Follower::new(id, clock.clone(), Arc::clone(local), Arc::clone(&chores));
        let follower = Arc::new(follower);
        let listener = Arc::new({
            let follower = Arc::clone(&follower);
            move |event| follower.hear(event)
        });
        let member = Member::new(namespace.clone(), id, clock.clone(), listener);
        Ok(Self {
            session: store.open(member).await?,
            namespace: namespace.unwrap_or_default(),
            backlog: Queue::new(clock.clone()),
            strikes: Mutex::default(),
            makeshift: Mutex::default(),
            clock: clock.clone(),
            local: Arc::clone(local),
            timeout: Mutex::new(timeout),
            breaker: Breaker::default(),
            offset: Offset::default(),
            rhythm: Mutex::default(),
            follower,
            claims: Arc::new(Claims::new(id, Arc::clone(&chores))),
            chores,
            touches: Touches::default(),
        })
    }

    /// The first heartbeat and its echo. A store that is only unreachable is no error.
    pub(crate) async fn join(&self) -> Result<(), StoreError> {
        let mut budget = self.patience();
        match self.beat(&mut budget).await {
            Ok(sent) => {
                // The first heartbeat also waits for connections, so its speed says little.
                self.resume();
                budget.spend(PATIENCE, self.echo_of(sent)).await;
            }
            Err(Unanswered::Failed(error)) if error.kind() == StoreErrorKind::Misconfigured => {
                return Err(error);
            }
            Err(_) => {}
        }
        Ok(())
    }

    pub(crate) async fn close(&self) {
        self.breaker.open();
        self.session.close().await;
    }

    pub(crate) fn set_timeout(&self, timeout: Duration) {
        *self.timeout.lock() = timeout;
    }

    /// What one call may spend.
    pub(crate) fn budget(&self) -> Budget {
        Budget::new(*self.timeout.lock())
    }

    /// Runs a store operation for a caller. An `operation` that is skipped is never polled.
    pub(crate) async fn ask<T>(
        &self,
        budget: &mut Budget,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Unanswered> {
        if !self.is_worth_asking(budget) {
            return Err(Unanswered::Skipped);
        }
        self.attempt(budget, operation).await
    }

    /// Every write that had reached the store by this tick has been applied here.
    pub(crate) fn confirmed(&self) -> MonoTime {
        self.follower.confirmed.get()
    }

    /// Tries to get [`Self::confirmed`] up to `tick`, which costs a round trip, and says whether it
    /// got there.
    pub(crate) async fn confirm(&self, tick: MonoTime, budget: &mut Budget) -> bool {
        if self.confirmed() < tick && self.breaker.is_closed() && self.is_hearing() {
            self.follower.beat_due.notify_one();
            budget.spend(budget.left() / 2, self.echo_of(tick)).await;
        }
        self.confirmed() >= tick
    }

    pub(crate) fn holds_lease(&self, now: MonoTime) -> bool {
        now < self.leased_until()
    }

    pub(crate) fn leased_until(&self) -> MonoTime {
        self.follower.leases.own_until.get()
    }

    /// If the store is down, says so, and has this instance drop `cache` when it returns.
    #[cfg(feature = "write-behind")]
    pub(crate) fn drop_on_return(&self, cache: &Group) -> bool {
        let mut makeshift = self.makeshift.lock();
        let is_down = !self.breaker.is_closed();
        makeshift.extend(is_down.then(|| cache.clone()));
        is_down
    }

    /// Lets calls use the store.
    pub(super) fn resume(&self) {
        let mut makeshift = self.makeshift.lock();
        let clear = |cache| Invalidation::Evict(Target::Group(cache));
        let clears: Vec<_> = std::mem::take(&mut *makeshift)
            .into_iter()
            .map(clear)
            .collect();
        self.local.drop_covered(&clears);
        self.breaker.close();
    }

    pub(crate) fn gaps(&self) -> u64 {
        self.follower.gaps()
    }

    pub(crate) fn store_time(&self, moment: TtlTime) -> StoreTime {
        self.offset.store_time(moment)
    }

    /// Whether the store has ever told its time.
    pub(crate) fn tells_time(&self) -> bool {
        self.confirmed() > MonoTime::default()
    }

    /// A token for a claim on `key`, which is renewed for as long as `holder` is polled.
    pub(crate) fn hold(&self, key: &Key, holder: &Arc<PollWatchdog>) -> ClaimGuard {
        let now = self.clock.mono_time();
        self.claims.hold(key.clone(), Arc::clone(holder), now)
    }

    pub(crate) fn keep_claims(&self) {
        self.claims.keep(self.clock.mono_time());
    }

    pub(super) fn is_worth_asking(&self, budget: &Budget) -> bool {
        self.breaker.is_closed() && !budget.left().is_zero()
    }

    pub(super) fn patience(&self) -> Budget {
        Budget::new(PATIENCE.max(*self.timeout.lock()))
    }

    pub(super) async fn echo_of(&self, tick: MonoTime) {
        loop {
            let echoed = pin!(self.follower.echoed.notified());
            if self.confirmed() >= tick {
                return;
            }
            echoed.await;
        }
    }

    /// [`Self::ask`], whatever the breaker says.
    pub(super) async fn attempt<T>(
        &self,
        budget: &mut Budget,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Unanswered> {
        let allowed = budget.left();
        let result = match budget.spend(allowed, operation).await {
            Some(result) => result.map_err(Unanswered::Failed),
            None => Err(Unanswered::TimedOut),
        };
        match &result {
            // The last scraps of a budget say little about the store.
            Err(Unanswered::TimedOut) if allowed < *self.timeout.lock() / 2 => {}
            Err(failure) if failure.to_error().kind() != StoreErrorKind::Refused => {
                let waited = allowed.saturating_sub(budget.left());
                self.breaker.failed(self.clock.mono_time(), waited);
            }
            _ => self.breaker.succeeded(),
        }
        result
    }
}
