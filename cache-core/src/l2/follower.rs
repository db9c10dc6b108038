//! Follows the fleet: applies what it hears, and knows up to when it has heard everything.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::deferred::{DeferredOp, DeferredOps};
use super::leases::Leases;
use super::sequence::{Sequence, Step};
use crate::instance::Caches;
use crate::l1::Author;
use crate::runtime::{Clock, LatestTime, MonoTime};
use crate::store::{Event, InstanceId, Invalidation, Target};
use crate::telemetry::Count;

pub(super) struct Follower {
    id: InstanceId,
    clock: Clock,
    local: Arc<Caches>,
    chores: Arc<DeferredOps>,
    /// Held while an event is applied, so that nothing is confirmed in the middle of a flush.
    sequence: Mutex<Sequence>,
    /// What this instance is writing right now, and how many times over.
    outgoing: Mutex<HashMap<Target, usize>>,
    /// Every write that had reached the store by then has been applied here.
    pub(super) confirmed: LatestTime,
    pub(super) echoed: Notify,
    pub(super) beat_due: Notify,
    pub(super) leases: Leases,
    gaps: AtomicU64,
}

impl Follower {
    pub(super) fn new(
        id: InstanceId,
        clock: Clock,
        local: Arc<Caches>,
        chores: Arc<DeferredOps>,
    ) -> Self {
        Self {
            id,
            clock,
            local,
            chores,
            sequence: Mutex::default(),
            outgoing: Mutex::default(),
            confirmed: LatestTime::default(),
            echoed: Notify::new(),
            beat_due: Notify::new(),
            leases: Leases::default(),
            gaps: AtomicU64::new(0),
        }
    }

    pub(super) fn gaps(&self) -> u64 {
        self.gaps.load(Ordering::Relaxed)
    }

    pub(super) fn hear(&self, event: Event) {
        let mut sequence = self.sequence.lock();
        let now = self.clock.mono_time();
        match event {
            Event::Written {
                position,
                writer,
                invalidations,
            } => {
                self.take(sequence.broadcast(position));
                if writer == self.id {
                    return self.apply_own(&invalidations);
                }
                self.local.apply(&invalidations, Author::Other);
                self.local.count_each(&invalidations, Count::Received);
                if self.leases.is_listed(now) {
                    self.chores.push(DeferredOp::Acknowledge(writer, position));
                }
            }
            Event::Echo { beat, position } => {
                self.take(sequence.echo(position));
                // Anyone who may publish can forge an echo; none may vouch for the future.
                let sent = MonoTime(beat.id).min(self.clock.event_time());
                self.confirmed.raise(sent);
                if let Some(lease) = beat.lease {
                    self.leases.renewed(sent, lease);
                }
                self.echoed.notify_waiters();
            }
            Event::Epoch(position) => self.take(sequence.epoch(position)),
            Event::Settled(key) => self.local.settle(&key),
            Event::Leased => self.leases.note_use(),
            Event::Acknowledged { holder, position } => {
                self.leases.acknowledge(holder, position, now);
            }
            Event::Doubt => self.beat_due.notify_one(),
        }
    }

    /// Notes what this instance is about to write, until the guard is dropped.
    pub(super) fn sending<'a>(&'a self, invalidations: &'a [Invalidation]) -> Sending<'a> {
        let mut outgoing = self.outgoing.lock();
        for invalidation in invalidations {
            *outgoing.entry(invalidation.target().clone()).or_default() += 1;
        }
        Sending {
            follower: self,
            invalidations,
        }
    }

    fn take(&self, step: Step) {
        if step == Step::Gap {
            self.gaps.fetch_add(1, Ordering::Relaxed);
            tracing::info!("the cache may have missed an invalidation, and has dropped L1");
        }
        if step != Step::InOrder {
            self.local.flush();
        }
    }

    /// A writer drops L1 itself when the store has answered, and its own broadcast must not then
    /// undo its put. But if the broadcast comes first, the next echo would confirm an L1 that the
    /// writer has not dropped yet.
    fn apply_own(&self, invalidations: &[Invalidation]) {
        let outgoing = self.outgoing.lock();
        let unapplied = |it: &&Invalidation| outgoing.contains_key(it.target());
        self.local
            .drop_covered(invalidations.iter().filter(unapplied));
    }
}

pub(crate) struct Sending<'a> {
    follower: &'a Follower,
    invalidations: &'a [Invalidation],
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        let mut outgoing = self.follower.outgoing.lock();
        for target in self.invalidations.iter().map(Invalidation::target) {
            match outgoing.get_mut(target) {
                Some(times) if *times > 1 => *times -= 1,
                _ => _ = outgoing.remove(target),
            }
        }
    }
}
