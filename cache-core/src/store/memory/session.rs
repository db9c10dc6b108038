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
    Claim, Claimed, Event, Group, Guard, Handover, HeartbeatReply, HeartbeatRequest, Invalidation,
    Key, Maintenance, Member, Put, Receipt, Record, Session, StampValue, StoreError,
    StoreErrorKind, Stored, Target, Token, Write,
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
    async fn heartbeat(&self, request: HeartbeatRequest) -> Result<HeartbeatReply, StoreError> {
        self.run(|scope| {
            scope.sweep();
            let now = scope.now.mono;
            let epoch = scope.epoch();
            let position = epoch.position;
            let first_lease = request
                .lease
                .is_some_and(|span| epoch.lease(self.member.id, now, now + span, request.scope));
            let leases = epoch.leases(now).next().is_some();

            if self.epoch.lock().replace(position.epoch) != Some(position.epoch) {
                (self.member.listener)(Event::Epoch(position));
            }
            if first_lease {
                scope.fleet.broadcast(&Event::Leased);
            }
            (self.member.listener)(Event::Echo { request, position });
            HeartbeatReply::new(scope.time(), leases)
        })
    }

    async fn read(&self, key: &Key, _: Option<usize>) -> Result<Option<Stored>, StoreError> {
        self.run(|scope| scope.slot(key, |slot, _| slot.stored()))
    }

    async fn claim(&self, key: &Key, claim: Claim) -> Result<Claimed, StoreError> {
        self.run(|scope| scope.slot(key, |slot, now| slot.claim(claim, now)))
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

    async fn maintain(&self, task: &Maintenance) -> Result<(), StoreError> {
        self.run(|scope| match *task {
            Maintenance::Renew(ref key, token, ttl) => {
                scope.slot(key, |slot, now| slot.renew(token, ttl, now));
            }
            Maintenance::Release(ref key, token) => _ = settle(scope, key, token, None),
            Maintenance::Touch(ref key, ttl) => scope.slot(key, |slot, now| slot.touch(ttl, now)),
            Maintenance::Trim(..) => {}
            Maintenance::Acknowledge(writer, position) => {
                let holder = self.member.id;
                scope
                    .fleet
                    .send_to(writer, Event::Acknowledged { holder, position });
            }
            Maintenance::AnnounceWait(ref wait) => {
                scope.fleet.broadcast(&Event::Waiting(wait.clone()));
            }
        })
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
    let (may_be_awaited, entry, is_stored) = scope.slot(key, |slot, now| {
        let fill = fill.filter(|it| !slot.has_newer_row_than(it));
        let entry = fill.as_ref().map(|it| Stored::new(it.bytes.clone(), None));
        let Some(claim) = slot.end_claim(token) else {
            return (true, entry, false);
        };
        let is_stored = fill.map(|record| slot.store(record, now)).is_some();
        (claim.awaited, entry, is_stored)
    });
    if may_be_awaited {
        let key = key.clone();
        scope.fleet.broadcast(&match entry {
            Some(entry) => Event::Loaded(Handover {
                key,
                token,
                entry,
                is_stored,
            }),
            None => Event::Settled(key),
        });
    }
    is_stored
}

/// Follows the rules on [`Put`], and says whether it stored.
fn apply_put(scope: &mut Scope<'_>, put: &Put) -> bool {
    let (time, fits) = (scope.time(), scope.fits(&put.key, &put.record));
    scope.slot(&put.key, |slot, now| {
        let guarded = match put.guard {
            Guard::Token(token) => slot.end_claim(token).is_some(),
            Guard::Before(deadline) => time < deadline,
        };
        if slot.has_newer_row_than(&put.record) {
            return false;
        }
        if guarded && fits {
            slot.store(put.record.clone(), now);
        } else {
            slot.note_row_version(&put.record, now);
            slot.evict();
        }
        guarded && fits
    })
}
