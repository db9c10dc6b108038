//! Follows the fleet: applies what it hears, and knows up to when it has heard everything.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::leases::Leases;
use super::outbox::Outbox;
use super::queue::InvalidationQueue;
use super::recent_writes::RecentWrites;
use super::sequence::{Sequence, Step};
use crate::runtime::{Clock, LatestTime, MonoTime};
use crate::store::{
    Event, Handover, InstanceId, Invalidation, Key, LoadWait, Maintenance, Position, Target,
};

/// What the fleet's messages reach on this instance.
pub(crate) trait Inbox: Send + Sync {
    /// Applies another instance's write.
    fn receive(&self, invalidations: &[Invalidation]);

    /// Drops from L1 what `invalidations` of this instance's own cover.
    fn drop_covered(&self, invalidations: &mut dyn Iterator<Item = &Invalidation>);

    /// Drops all of L1.
    fn drop_all(&self);

    /// A load of `key` that callers here may be waiting for has ended.
    fn claim_ended(&self, key: &Key, handover: Option<&Handover>);
    fn hear_wait(&self, wait: LoadWait);
}

pub(crate) struct Subscriber {
    id: InstanceId,
    clock: Clock,
    pub(super) inbox: Arc<dyn Inbox>,
    pub(super) outbox: Arc<Outbox>,
    /// Held while an event is applied, so that nothing is confirmed while L1 is being dropped.
    sequence: Mutex<Sequence>,
    /// What this instance is writing right now, and how many times over.
    outgoing: Mutex<HashMap<Target, usize>>,
    /// `None` unless `after_failover` is `replay`.
    recent: Option<Mutex<RecentWrites>>,
    pub(super) backlog: Arc<InvalidationQueue>,
    confirmed: LatestTime,
    echoed: Notify,
    pub(super) beat_due: Notify,
    pub(crate) leases: Leases,
    gaps: AtomicU64,
}

impl Subscriber {
    pub(super) fn new(
        id: InstanceId,
        clock: Clock,
        inbox: Arc<dyn Inbox>,
        outbox: Arc<Outbox>,
        replays: bool,
    ) -> Self {
        Self {
            recent: replays.then(Mutex::default),
            backlog: Arc::new(InvalidationQueue::new(clock.clone())),
            id,
            clock,
            inbox,
            outbox,
            sequence: Mutex::default(),
            outgoing: Mutex::default(),
            confirmed: LatestTime::default(),
            echoed: Notify::new(),
            beat_due: Notify::new(),
            leases: Leases::default(),
            gaps: AtomicU64::new(0),
        }
    }

    /// That of the latest broadcast or heartbeat.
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
                if let Some(recent) = &self.recent {
                    recent.lock().push(position, invalidations);
                }
            }
            Event::Echo { beat, position } => {
                self.drop_l1_on_gap(sequence.echo(position), position);
                // Anyone who may publish can forge an echo; none may vouch for the future.
                let sent = MonoTime(beat.id).min(self.clock.event_time());
                self.confirmed.raise(sent);
                if let Some(lease) = beat.lease {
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
                    self.replay_after(kept);
                }
                self.inbox.drop_all();
            }
            Event::HeartbeatNeeded => self.beat_due.notify_one(),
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

    /// Keeps a write of this instance for a replay. Its broadcast may never arrive.
    pub(crate) fn note_sent(&self, position: Position, invalidations: &[Invalidation]) {
        if let Some(recent) = &self.recent {
            recent.lock().push(position, invalidations.to_vec());
        }
    }

    /// Queues the writes that the store may have lost. Until they are delivered, this instance reads
    /// nothing from the store that they cover.
    fn replay_after(&self, kept: Position) {
        // Read first: a write leaves these only once it is among the recent ones. One that is being
        // sent from the backlog is queued anew, so that its receipt does not remove it.
        let mut lost: Vec<_> = self
            .outgoing
            .lock()
            .keys()
            .cloned()
            .map(Invalidation::Evict)
            .collect();
        lost.extend(
            self.backlog
                .up_to(MonoTime::MAX)
                .into_iter()
                .map(|it| it.invalidation),
        );
        if let Some(later) = self.recent.as_ref().and_then(|it| it.lock().after(kept)) {
            let invalidations = later.len();
            tracing::info!(
                invalidations,
                "the cache store has failed over; replaying what it may have lost"
            );
            lost.extend(later);
        } else {
            tracing::warn!(
                "the cache store has failed over, and this instance cannot tell what it lost, so the namespace is cleared"
            );
            lost.push(Invalidation::Evict(Target::Namespace));
        }
        self.backlog.push(&lost);
    }

    /// At a gap, writes up to `missed` may be unknown.
    fn drop_l1_on_gap(&self, step: Step, missed: Position) {
        if step == Step::Gap {
            self.gaps.fetch_add(1, Ordering::Relaxed);
            tracing::info!("the cache may have missed an invalidation, and has dropped L1");
        }
        if step != Step::InOrder {
            self.inbox.drop_all();
            if let Some(recent) = &self.recent {
                recent.lock().may_lack_up_to(missed);
            }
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
