//! One member of a fleet: what a manager and all its calls share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::caches::Caches;
use crate::config::{Consistency, Policy};
use crate::l2::{Budget, Link, Queue};
use crate::origin::Nesting;
use crate::runtime::{Clock, MonoTime};
use crate::store::InstanceId;

pub(crate) struct Instance {
    pub(crate) id: InstanceId,
    pub(crate) clock: Clock,
    pub(crate) local: Arc<Caches>,
    /// `None` without a store.
    pub(crate) link: Option<Link>,
    /// Invalidations to make again, because a commit may still have been on its way.
    pub(crate) repeats: Queue,
    pub(crate) nesting: Nesting,
    closed: AtomicBool,
}

impl Instance {
    pub(crate) fn new(
        id: InstanceId,
        clock: Clock,
        local: Arc<Caches>,
        link: Option<Link>,
    ) -> Self {
        Self {
            id,
            repeats: Queue::new(clock.clone()),
            clock,
            local,
            link,
            nesting: Nesting::default(),
            closed: AtomicBool::new(false),
        }
    }

    /// Every write in the fleet up to this tick has been applied here.
    pub(crate) fn confirmed(&self) -> MonoTime {
        self.link.as_ref().map_or(MonoTime::MAX, Link::confirmed)
    }

    /// A call that begins `now` must be given a value that reflects every write before this tick.
    /// `None` if that means every write so far: the cache is strict, and there is no lease.
    pub(crate) fn floor(&self, policy: &Policy, now: MonoTime) -> Option<MonoTime> {
        let unleased = policy.consistency == Consistency::Strict
            && self.link.as_ref().is_some_and(|it| !it.holds_lease(now));
        (!unleased).then(|| now.within(policy.degraded_ttl))
    }

    /// Until when a value that reflects every write before `as_of` is above the [`floor`](Self::floor).
    pub(crate) fn above_floor_until(&self, policy: &Policy, as_of: MonoTime) -> MonoTime {
        let strict = self
            .link
            .as_ref()
            .filter(|_| policy.consistency == Consistency::Strict);
        (as_of + policy.degraded_ttl).min(strict.map_or(MonoTime::MAX, Link::leased_until))
    }

    /// What one call may spend waiting for the store.
    pub(crate) fn budget(&self) -> Budget {
        let none = || Budget::new(Duration::ZERO);
        self.link.as_ref().map_or_else(none, Link::budget)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::SeqCst)
    }

    /// From here on, reads run their bodies.
    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.local.flush();
    }
}
