//! The instances of one namespace: who listens, who holds a lease, and how writes are numbered.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use crate::runtime::MonoTime;
use crate::store::{Event, InstanceId, Lease, LeaseScope, Member, Position};

/// The part of a fleet that a wipe erases: the numbering of writes, and the leases.
pub(super) struct Epoch {
    pub(super) position: Position,
    pub(super) began: MonoTime,
    leases: BTreeMap<InstanceId, (MonoTime, LeaseScope)>,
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
        self.leases.retain(|_, (ends, _)| now < *ends);
        self.leases
            .iter()
            .map(move |(&holder, &(ends, scope))| Lease {
                holder,
                remaining: ends.since(now),
                scope,
            })
    }

    /// Registers a lease, and says whether its holder had none.
    pub(super) fn lease(
        &mut self,
        holder: InstanceId,
        now: MonoTime,
        ends: MonoTime,
        scope: LeaseScope,
    ) -> bool {
        let earlier = self.leases.insert(holder, (ends, scope));
        earlier.is_none_or(|(ended, _)| ended <= now)
    }
}

#[derive(Default)]
pub(super) struct Fleet {
    /// `None` until the first heartbeat or write, and again after a wipe.
    pub(super) epoch: Option<Epoch>,
    /// Whether a wipe may have erased leases that still run.
    pub(super) was_wiped: bool,
    /// The pending writes of each cache.
    #[cfg(feature = "write-behind")]
    pub(super) pending: BTreeMap<String, super::pending_queue::PendingQueue>,
    /// Weak, so that dropping a session needs no lock. Otherwise a listener, which runs under the
    /// store's lock, would deadlock if it dropped its session.
    members: Vec<Weak<Member>>,
}

impl Fleet {
    pub(super) fn join(&mut self, member: &Arc<Member>) {
        self.members.retain(|it| it.strong_count() > 0);
        self.members.push(Arc::downgrade(member));
    }

    /// Ends a member's events and its lease.
    pub(super) fn leave(&mut self, member: &Arc<Member>) {
        self.members.retain(|it| it.as_ptr() != Arc::as_ptr(member));
        if let Some(epoch) = &mut self.epoch {
            epoch.leases.remove(&member.id);
        }
    }

    pub(super) fn broadcast(&self, event: &Event) {
        self.members().for_each(|it| (it.listener)(event.clone()));
    }

    pub(super) fn send_to(&self, id: InstanceId, event: Event) {
        if let Some(member) = self.members().find(|it| it.id == id) {
            (member.listener)(event);
        }
    }

    fn members(&self) -> impl Iterator<Item = Arc<Member>> {
        self.members.iter().filter_map(Weak::upgrade)
    }
}
