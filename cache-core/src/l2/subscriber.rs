//! Follows the fleet: applies what it hears, and knows up to when it has heard everything.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::inbox::Inbox;
use super::leases::Leases;
use super::outbox::Outbox;
use super::sequence::{Sequence, Step};
use crate::runtime::{Clock, LatestTime, MonoTime};
use crate::store::{Event, InstanceId, Invalidation, Maintenance, Position, Target};

pub(crate) struct Subscriber {
    id: InstanceId,
    clock: Clock,
    pub(super) inbox: Arc<dyn Inbox>,
    outbox: Arc<Outbox>,
    /// Held while an event is applied, so that nothing is confirmed while L1 is being dropped.
    sequence: Mutex<Sequence>,
    /// What this instance is writing right now, and how many times over.
    outgoing: Mutex<HashMap<Target, usize>>,
    confirmed: LatestTime,
    echoed: Notify,
    pub(super) heartbeat_due: Notify,
    pub(crate) leases: Leases,
    gaps: AtomicU64,
}

impl Subscriber {
    pub(super) fn new(
        id: InstanceId,
        clock: Clock,
        inbox: Arc<dyn Inbox>,
        outbox: Arc<Outbox>,
    ) -> Self {
        Self {
            id,
            clock,
            inbox,
            outbox,
            sequence: Mutex::default(),
            outgoing: Mutex::default(),
            confirmed: LatestTime::default(),
            echoed: Notify::new(),
            heartbeat_due: Notify::new(),
            leases: Leases::default(),
            gaps: AtomicU64::new(0),
        }
    }

    /// The epoch of the latest broadcast or heartbeat.
    pub(crate) fn epoch(&self) -> Option<u64> {
        Some(self.sequence.lock().latest()?.epoch)
    }

    pub(crate) fn gaps(&self) -> u64 {
        self.gaps.load(Ordering::Relaxed)
    }

    /// Every write that had reached the store by this time has been applied here.
    pub(crate) fn confirmed(&self) -> MonoTime {
        self.confirmed.get()
    }

    /// Returns once [`Self::confirmed`] has reached `time`.
    pub(super) async fn wait_until_confirmed(&self, time: MonoTime) {
        loop {
            let echoed = pin!(self.echoed.notified());
            if self.confirmed() >= time {
                return;
            }
            echoed.await;
        }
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
                let before = Position::new(position.epoch, position.count.saturating_sub(1));
                self.drop_l1_on_gap(sequence.broadcast(position), before);
                if writer == self.id {
                    return self.apply_own(&invalidations);
                }
                self.inbox.receive(&invalidations);
                if self.leases.is_listed(now) {
                    self.outbox.push(Maintenance::Acknowledge(writer, position));
                }
                self.outbox.backlog.remember(position, || invalidations);
            }
            Event::Echo { request, position } => {
                self.drop_l1_on_gap(sequence.echo(position), position);
                // Anyone who may publish can forge an echo; none may vouch for the future.
                let sent = MonoTime(request.id).min(self.clock.event_time());
                self.confirmed.raise(sent);
                if let Some(lease) = request.lease {
                    self.leases.renewed(sent, lease, self.clock.event_time());
                }
                self.echoed.notify_waiters();
            }
            Event::Epoch(position) => self.drop_l1_on_gap(sequence.epoch(position), position),
            Event::Settled(key) => self.inbox.claim_ended(&key, None),
            Event::Loaded(handover) => self.inbox.claim_ended(&handover.key, Some(&handover)),
            Event::Waiting(wait) => self.inbox.hear_wait(wait),
            Event::Leased => self.leases.note_use(),
            Event::Acknowledged { holder, position } => {
                self.leases.acknowledge(holder, position, now);
            }
            Event::RolledBack { kept } => {
                if let Some(kept) = kept {
                    // Read first: a write stops being outgoing only once the backlog remembers it.
                    let outgoing = self.outgoing.lock().clone().into_keys();
                    let in_flight = outgoing.map(Invalidation::Evict).collect();
                    self.outbox.backlog.replay_after(kept, in_flight);
                }
                self.inbox.drop_all();
            }
            Event::HeartbeatNeeded => self.heartbeat_due.notify_one(),
        }
    }

    /// Notes a write of this instance, from before it is sent until it has been applied locally.
    pub(crate) fn sending<'a>(&'a self, invalidations: &'a [Invalidation]) -> OutgoingWrite<'a> {
        let mut outgoing = self.outgoing.lock();
        for invalidation in invalidations {
            *outgoing.entry(invalidation.target().clone()).or_default() += 1;
        }
        OutgoingWrite {
            subscriber: self,
            invalidations,
        }
    }

    /// At a gap, writes up to `missed` may be unknown.
    fn drop_l1_on_gap(&self, step: Step, missed: Position) {
        if step == Step::Gap {
            self.gaps.fetch_add(1, Ordering::Relaxed);
            tracing::info!("the cache may have missed an invalidation, and has dropped L1");
        }
        if step != Step::InOrder {
            self.inbox.drop_all();
            self.outbox.backlog.note_gap(missed);
        }
    }

    /// A writer drops L1 itself when the store has answered, and its own broadcast must not then
    /// undo its put. But if the broadcast comes first, the next echo would confirm an L1 that the
    /// writer has not dropped yet.
    fn apply_own(&self, invalidations: &[Invalidation]) {
        let outgoing = self.outgoing.lock();
        let unapplied = |it: &&Invalidation| outgoing.contains_key(it.target());
        self.inbox
            .drop_covered(&mut invalidations.iter().filter(unapplied));
    }
}

pub(crate) struct OutgoingWrite<'a> {
    subscriber: &'a Subscriber,
    invalidations: &'a [Invalidation],
}

impl Drop for OutgoingWrite<'_> {
    fn drop(&mut self) {
        let mut outgoing = self.subscriber.outgoing.lock();
        for target in self.invalidations.iter().map(Invalidation::target) {
            match outgoing.get_mut(target) {
                Some(times) if *times > 1 => *times -= 1,
                _ => _ = outgoing.remove(target),
            }
        }
    }
}
