//! The instances of one namespace: who listens, who holds a lease, and how writes are numbered.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use crate::runtime::MonoTime;
use crate::store::fleet::{Event, InstanceId, Listener, Position};
use crate::store::write::Lease;

/// An instance's place in its fleet.
///
/// The fleet holds it weakly, so that dropping a session takes no lock. A listener runs under the
/// store's lock, and may be the one that drops its session.
pub(super) struct Subscriber {
    pub(super) id: InstanceId,
    listener: Listener,
    open: AtomicBool,
}

impl Subscriber {
    pub(super) fn new(id: InstanceId, listener: Listener) -> Self {
        Self {
            id,
            listener,
            open: AtomicBool::new(true),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.load(Ordering::Acquire)
    }

    pub(super) fn close(&self) {
        self.open.store(false, Ordering::Release);
    }

    pub(super) fn tell(&self, event: Event) {
        if self.is_open() {
            (self.listener)(event);
        }
    }
}

/// What a flush takes from a fleet.
pub(super) struct Epoch {
    pub(super) position: Position,
    pub(super) began: MonoTime,
    leases: BTreeMap<InstanceId, MonoTime>,
}

impl Epoch {
    pub(super) fn new(epoch: u64, began: MonoTime) -> Self {
        Self {
            position: Position { epoch, count: 0 },
            began,
            leases: BTreeMap::new(),
        }
    }

    /// The leases that still run.
    pub(super) fn leases(&mut self, now: MonoTime) -> impl Iterator<Item = Lease> {
        self.leases.retain(|_, ends| now < *ends);
        self.leases
            .iter()
            .map(move |(holder, ends)| Lease::new(*holder, ends.since(now)))
    }

    /// Registers a lease, and says whether its holder had none.
    pub(super) fn lease(&mut self, holder: InstanceId, now: MonoTime, ends: MonoTime) -> bool {
        let earlier = self.leases.insert(holder, ends);
        earlier.is_none_or(|ended| ended <= now)
    }

    pub(super) fn end_lease(&mut self, holder: InstanceId) {
        self.leases.remove(&holder);
    }
}

#[derive(Default)]
pub(super) struct Fleet {
    /// `None` until the first heartbeat or write, and again after a flush.
    pub(super) epoch: Option<Epoch>,
    /// Whether a flush may have taken leases.
    pub(super) was_flushed: bool,
    /// By cache.
    #[cfg(feature = "write-behind")]
    pub(super) pending: BTreeMap<String, super::pending_queue::PendingQueue>,
    subscribers: Vec<Weak<Subscriber>>,
}

impl Fleet {
    pub(super) fn admit(&mut self, subscriber: &Arc<Subscriber>) {
        self.subscribers
            .retain(|subscriber| subscriber.strong_count() > 0);
        self.subscribers.push(Arc::downgrade(subscriber));
    }

    pub(super) fn broadcast(&self, event: &Event) {
        self.subscribers()
            .for_each(|subscriber| subscriber.tell(event.clone()));
    }

    pub(super) fn tell(&self, id: InstanceId, event: Event) {
        if let Some(subscriber) = self
            .subscribers()
            .find(|subscriber| subscriber.id == id && subscriber.is_open())
        {
            subscriber.tell(event);
        }
    }

    fn subscribers(&self) -> impl Iterator<Item = Arc<Subscriber>> {
        self.subscribers.iter().filter_map(Weak::upgrade)
    }
}
