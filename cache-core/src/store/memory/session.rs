//! The store contract, as operations that each run under the store's one lock.
//!
//! Events are sent under that lock too, which is what keeps them in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::state::{Scope, State};
use crate::store::{
    Beat, Claim, Claimed, Event, Group, Guard, InstanceId, Invalidation, Key, LoadWait, Member,
    Position, Pulse, Put, Receipt, Record, Session, StampValue, StoreError, StoreErrorKind, Stored,
    Target, Token, Write,
};

pub(super) struct MemorySession {
    state: Arc<Mutex<State>>,
    member: Arc<Member>,
    /// Read and written only under the store's lock.
    closed: AtomicBool,
    /// The epoch that the last heartbeat found.
    epoch: Mutex<Option<u64>>,
}

impl MemorySession {
    pub(super) fn join(state: Arc<Mutex<State>>, member: Member) -> Self {
        let member = Arc::new(member);
        state.lock().enter(&member).fleet.join(&member);
        Self {
            state,
            member,
            closed: AtomicBool::new(false),
            epoch: Mutex::new(None),
        }
    }

    pub(super) fn run<R>(
        &self,
        operation: impl FnOnce(&mut Scope<'_>) -> R,
    ) -> Result<R, StoreError> {
        let mut state = self.state.lock();
        if self.closed.load(Ordering::Relaxed) {
            let kind = StoreErrorKind::Unavailable;
            return Err(StoreError::new(kind, "the session is closed"));
        }
        Ok(operation(&mut state.enter(&self.member)))
    }
}

#[async_trait]
impl Session for MemorySession {
    async fn heartbeat(&self, beat: Beat) -> Result<Pulse, StoreError> {
        self.run(|scope| {
            scope.sweep();
            let now = scope.now.mono;
            let epoch = scope.epoch();
            let position = epoch.position;
            let first_lease = beat
                .lease
                .is_some_and(|span| epoch.lease(self.member.id, now, now + span, beat.scope));
            let leases = epoch.leases(now).next().is_some();

            if self.epoch.lock().replace(position.epoch) != Some(position.epoch) {
                (self.member.listener)(Event::Epoch(position));
            }
            if first_lease {
                scope.fleet.broadcast(&Event::Leased);
            }
            (self.member.listener)(Event::Echo { beat, position });
            Pulse::new(scope.time(), leases)
        })
    }

    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        self.run(|scope| scope.slot(key, |slot, _| slot.stored()))
    }

    async fn claim(&self, key: &Key, claim: Claim) -> Result<Claimed, StoreError> {
        self.run(|scope| scope.slot(key, |slot, now| slot.claim(claim, now)))
    }

    async fn renew(&self, key: &Key, token: Token, ttl: Duration) -> Result<(), StoreError> {
        self.run(|scope| scope.slot(key, |slot, now| slot.renew(token, ttl, now)))
    }

    async fn touch(&self, key: &Key, ttl: Duration) -> Result<(), StoreError> {
        self.run(|scope| scope.slot(key, |slot, now| slot.touch(ttl, now)))
    }

    async fn release(&self, key: &Key, token: Token) -> Result<(), StoreError> {
        self.run(|scope| _ = settle(scope, key, token, None))
    }

    async fn fill(&self, key: &Key, token: Token, record: Record) -> Result<bool, StoreError> {
        self.run(|scope| {
            if scope.fits(key, &record) {
                return Ok(settle(scope, key, token, Some(record)));
            }
            settle(scope, key, token, None);
            let cause = "the entry is larger than the memory store";
            Err(StoreError::new(StoreErrorKind::Refused, cause))
        })?
    }

    async fn stamps(&self, groups: &[Group], ttl: Duration) -> Result<Vec<StampValue>, StoreError> {
        self.run(|scope| groups.iter().map(|it| scope.read_stamp(it, ttl)).collect())
    }

    async fn write(&self, write: &Write) -> Result<Receipt, StoreError> {
        self.run(|scope| {
            let stored = write.puts.iter().map(|put| apply_put(scope, put)).collect();
            for invalidation in &write.invalidations {
                scope.invalidate(invalidation);
            }

            let (writer, now) = (self.member.id, scope.now.mono);
            let was_wiped = scope.fleet.was_wiped;
            let epoch = scope.epoch();
            epoch.position.count += 1;
            let others = epoch.leases(now).filter(|lease| lease.holder != writer);
            let leases = others.collect();
            let age = if was_wiped {
                now.since(epoch.began)
            } else {
                Duration::MAX
            };
            let receipt = Receipt::new(epoch.position, stored, leases, age);

            let evict = |put: &Put| Invalidation::Evict(Target::Key(put.key.clone()));
            let puts = write.puts.iter().map(evict);
            scope.fleet.broadcast(&Event::Written {
                position: receipt.position,
                writer,
                invalidations: puts.chain(write.invalidations.iter().cloned()).collect(),
            });
            receipt
        })
    }

    async fn acknowledge(&self, writer: InstanceId, position: Position) -> Result<(), StoreError> {
        let holder = self.member.id;
        let event = Event::Acknowledged { holder, position };
        self.run(|scope| scope.fleet.send_to(writer, event))
    }

    async fn announce_wait(&self, wait: &LoadWait) -> Result<(), StoreError> {
        self.run(|scope| scope.fleet.broadcast(&Event::Waiting(wait.clone())))
    }

    #[cfg(feature = "write-behind")]
    fn pending_writes(&self) -> Option<&dyn crate::store::behind::PendingWrites> {
        Some(self)
    }

    async fn close(&self) {
        // `run` fails only if the session is already closed.
        _ = self.run(|scope| {
            self.closed.store(true, Ordering::Relaxed);
            scope.fleet.leave(&self.member);
        });
    }
}

/// Ends `token`'s claim with a fill or a release, and says whether it stored.
fn settle(scope: &mut Scope<'_>, key: &Key, token: Token, fill: Option<Record>) -> bool {
    let (mut awaited, mut stored) = (false, false);
    scope.slot(key, |slot, now| {
        if let Some(claim) = slot.end_claim(token) {
            awaited = claim.awaited;
            if let Some(record) = fill.filter(|record| slot.admits(record, now)) {
                slot.store(record, now);
                stored = true;
            }
        }
    });
    if awaited {
        scope.fleet.broadcast(&Event::Settled(key.clone()));
    }
    stored
}

/// Follows the rules on [`Put`], and says whether it stored.
fn apply_put(scope: &mut Scope<'_>, put: &Put) -> bool {
    let (time, fits) = (scope.time(), scope.fits(&put.key, &put.record));
    scope.slot(&put.key, |slot, now| {
        let guarded = match put.guard {
            Guard::Token(token) => slot.end_claim(token).is_some(),
            Guard::Before(deadline) => time < deadline,
        };
        if !slot.admits(&put.record, now) {
            return false;
        }
        if guarded && fits {
            slot.store(put.record.clone(), now);
        } else {
            slot.evict();
        }
        guarded && fits
    })
}
