//! Strict consistency: this instance's lease, and its waiting for the leases of others.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use crate::runtime::{Clock, LatestTime, MonoTime};
use crate::store::{InstanceId, Invalidation, Lease, LeaseScope, Position, Receipt};

/// How long a dead or cut-off instance can delay writers. Every release must agree on it.
pub(super) const LEASE: Duration = Duration::from_secs(2);

/// The holder stops this early, in case its clock runs slower than the store's.
const DRIFT: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Leases {
    /// When the latest lease of this instance ends.
    renewed_until: LatestTime,
    /// Since when its leases have followed each other without a gap.
    unbroken_since: LatestTime,
    /// The caches that this instance has had as strict ones.
    scope: Mutex<LeaseScope>,
    /// A lease that ends earlier was asked for with a narrower scope.
    in_scope_from: LatestTime,
    /// Until when the store may list this instance as a holder, so that writers wait for it.
    listed_until: LatestTime,
    /// Whether anyone in the namespace has ever been seen to use leases.
    in_use: AtomicBool,
    acknowledged: Mutex<HashMap<InstanceId, (Position, MonoTime)>>,
    acknowledgement: Notify,
}

impl Leases {
    /// Until when this instance may serve strict caches from L1.
    #[inline]
    pub(crate) fn own_until(&self) -> MonoTime {
        let until = self.renewed_until.get();
        if until > self.in_scope_from.get() {
            until
        } else {
            MonoTime::default()
        }
    }

    /// Whether this instance has a lease, and has had one of the same scope since `time`.
    pub(crate) fn is_held_since(&self, time: MonoTime, clock: &Clock) -> bool {
        clock.mono_time() < self.own_until() && self.unbroken_since.get() <= time
    }

    pub(super) fn scope(&self) -> LeaseScope {
        *self.scope.lock()
    }

    /// Says whether the scope has grown. There is then no lease until a later heartbeat renews it.
    pub(super) fn widen_scope(&self, more: LeaseScope, clock: &Clock) -> bool {
        let mut scope = self.scope.lock();
        let has_grown = scope.with(more) != *scope;
        if has_grown {
            *scope = scope.with(more);
            self.in_scope_from
                .raise(clock.event_time() + LEASE.saturating_sub(DRIFT));
        }
        has_grown
    }

    pub(super) fn is_listed(&self, now: MonoTime) -> bool {
        now < self.listed_until.get()
    }

    pub(super) fn requested(&self, now: MonoTime) {
        self.note_use();
        self.listed_until.raise(now + 2 * LEASE);
    }

    /// The heartbeat that was `sent` with a request has come back, and no write before it is missed.
    pub(super) fn renewed(&self, sent: MonoTime, lease: Duration, now: MonoTime) {
        if now >= self.own_until() {
            self.unbroken_since.raise(now);
        }
        self.renewed_until.raise(sent + lease.saturating_sub(DRIFT));
    }

    pub(crate) fn note_use(&self) {
        self.in_use.store(true, Ordering::Release);
    }

    pub(super) fn acknowledge(&self, holder: InstanceId, position: Position, now: MonoTime) {
        let mut acknowledged = self.acknowledged.lock();
        let earlier = acknowledged.insert(holder, (position, now));
        match earlier {
            Some(earlier) if covers(earlier.0, position) => {
                acknowledged.insert(holder, earlier);
            }
            Some(_) => {}
            None => acknowledged.retain(|_, (_, heard)| now.since(*heard) < LEASE),
        }
        drop(acknowledged);
        self.acknowledgement.notify_waiters();
    }

    /// False in a fleet that uses no leases.
    pub(crate) fn may_delay(&self, receipt: &Receipt) -> bool {
        !receipt.leases.is_empty() || self.in_use.load(Ordering::Acquire)
    }

    /// Returns once each leaseholder that the write can affect has followed it, or its lease has
    /// run out.
    pub(crate) async fn wait_for_holders(&self, receipt: &Receipt, written: &[Invalidation]) {
        let received = Instant::now();
        if !receipt.leases.is_empty() {
            self.note_use();
        }
        // The store has forgotten who held leases in the last epoch. A fleet that uses none is spared.
        let unlisted = LEASE.saturating_sub(receipt.epoch_age);
        if !unlisted.is_zero() && self.in_use.load(Ordering::Acquire) {
            sleep(unlisted).await;
        }
        let is_affected = |lease: &&Lease| {
            written
                .iter()
                .any(|it| lease.scope.is_affected_by(it.target()))
        };
        for lease in receipt.leases.iter().filter(is_affected) {
            let followed = self.followed(lease.holder, receipt.position);
            _ = timeout_at(received + lease.remaining.min(LEASE), followed).await;
        }
    }

    async fn followed(&self, holder: InstanceId, position: Position) {
        loop {
            let acknowledgement = pin!(self.acknowledgement.notified());
            let reached = self.acknowledged.lock().get(&holder).copied();
            if reached.is_some_and(|(reached, _)| covers(reached, position)) {
                return;
            }
            acknowledgement.await;
        }
    }
}

fn covers(reached: Position, wanted: Position) -> bool {
    reached.epoch == wanted.epoch && reached.count >= wanted.count
}
