//! The store contract, as operations that each run under the store's one lock.
//!
//! Events are told under that lock too, which is what keeps them in order.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::fleet::Subscriber;
use super::state::{Namespace, Scope, State};
use crate::runtime::Clock;
use crate::store::error::{StoreError, StoreErrorKind};
use crate::store::fleet::{Beat, Event, InstanceId, Member, Position, Pulse};
use crate::store::name::{Group, Key};
use crate::store::session::Session;
use crate::store::slot::{Claim, Claimed, Record, Stored, Token};
use crate::store::stamp::StampValue;
use crate::store::write::{Guard, Invalidation, Put, Receipt, Write};

pub(super) struct MemorySession {
    state: Arc<Mutex<State>>,
    namespace: Namespace,
    clock: Clock,
    subscriber: Arc<Subscriber>,
    /// The epoch that the last heartbeat found.
    epoch: Mutex<Option<u64>>,
}

impl MemorySession {
    pub(super) fn join(state: Arc<Mutex<State>>, member: Member) -> Self {
        let subscriber = Arc::new(Subscriber::new(member.id, member.listener));
        state
            .lock()
            .enter(&member.namespace, &member.clock)
            .fleet
            .admit(&subscriber);
        Self {
            state,
            namespace: member.namespace,
            clock: member.clock,
            subscriber,
            epoch: Mutex::new(None),
        }
    }

    pub(super) fn run<R>(
        &self,
        operation: impl FnOnce(&mut Scope<'_>) -> R,
    ) -> Result<R, StoreError> {
        let mut state = self.state.lock();
        if !self.subscriber.is_open() {
            let kind = StoreErrorKind::Unavailable;
            return Err(StoreError::new(kind, "the session is closed"));
        }
        Ok(operation(&mut state.enter(&self.namespace, &self.clock)))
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
                .is_some_and(|span| epoch.lease(self.subscriber.id, now, now + span));
            let leases = epoch.leases(now).next().is_some();

            if self.epoch.lock().replace(position.epoch) != Some(position.epoch) {
                self.subscriber.tell(Event::Epoch(position));
            }
            if first_lease {
                scope.fleet.broadcast(&Event::Leased);
            }
            self.subscriber.tell(Event::Echo { beat, position });
            Pulse::new(scope.time(), leases)
        })
    }

    async fn read(&self, key: &Key) -> Result<Option<Stored>, StoreError> {
        self.run(|scope| scope.slot(key, |slot| slot.stored()))
    }

    async fn claim(&self, key: &Key, claim: Claim) -> Result<Claimed, StoreError> {
        self.run(|scope| {
            let now = scope.now;
            scope.slot(key, |slot| slot.claim(claim, now))
        })
    }

    async fn renew(&self, key: &Key, token: Token, ttl: Duration) -> Result<(), StoreError> {
        self.run(|scope| {
            let now = scope.now;
            scope.slot(key, |slot| slot.renew(token, ttl, now));
        })
    }

    async fn touch(&self, key: &Key, ttl: Duration) -> Result<(), StoreError> {
        self.run(|scope| {
            let now = scope.now;
            scope.slot(key, |slot| slot.touch(ttl, now));
        })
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
        self.run(|scope| {
            let keep = |group| scope.keep_stamp(group, ttl);
            groups.iter().map(keep).collect()
        })
    }

    async fn write(&self, write: &Write) -> Result<Receipt, StoreError> {
        self.run(|scope| {
            let stored = write.puts.iter().map(|put| apply(scope, put)).collect();
            for invalidation in &write.invalidations {
                scope.invalidate(invalidation);
            }

            let (writer, now) = (self.subscriber.id, scope.now.mono);
            let was_flushed = scope.fleet.was_flushed;
            let epoch = scope.epoch();
            epoch.position.count += 1;
            let others = epoch.leases(now).filter(|lease| lease.holder != writer);
            let leases = others.collect();
            let age = if was_flushed {
                now.since(epoch.began)
            } else {
                Duration::MAX
            };
            let receipt = Receipt::new(epoch.position, stored, leases, age);

            let evict = |put: &Put| Invalidation::evict_key(&put.key);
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
        let holder = self.subscriber.id;
        let event = Event::Acknowledged { holder, position };
        self.run(|scope| scope.fleet.tell(writer, event))
    }

    #[cfg(feature = "write-behind")]
    fn pending_writes(&self) -> Option<&dyn crate::store::behind::PendingWrites> {
        Some(self)
    }

    async fn close(&self) {
        // Closing twice finds nothing to do.
        _ = self.run(|scope| {
            self.subscriber.close();
            if let Some(epoch) = &mut scope.fleet.epoch {
                epoch.end_lease(self.subscriber.id);
            }
        });
    }
}

/// Ends `token`'s claim with a fill or a release, and says whether it stored.
fn settle(scope: &mut Scope<'_>, key: &Key, token: Token, fill: Option<Record>) -> bool {
    let now = scope.now;
    let settled = scope.slot(key, |slot| {
        let ended = slot.end_claim(token)?;
        let fill = fill.filter(|record| slot.admits(record, now));
        Some((ended, fill.map(|record| slot.store(record, now)).is_some()))
    });
    if settled.as_ref().is_some_and(|(ended, _)| ended.awaited) {
        scope.fleet.broadcast(&Event::Settled(key.clone()));
    }
    settled.is_some_and(|(_, stored)| stored)
}

/// Says whether the put was stored.
fn apply(scope: &mut Scope<'_>, put: &Put) -> bool {
    let (now, time) = (scope.now, scope.time());
    let fits = scope.fits(&put.key, &put.record);
    scope.slot(&put.key, |slot| {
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
