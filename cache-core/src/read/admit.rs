//! Lets a load through to the origin: its breaker, then a place, then the rate.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::select;
use tokio::time::timeout;

use super::load::Load;
use crate::context::Loan;
use crate::origin::{LoadErrorKind, LoadPermit};
use crate::runtime::MonoTime;

impl Load {
    /// Waits for the load's turn at the origin. It is shed only if its caller has a way out.
    pub(super) async fn admit(&self) -> Result<Option<LoadPermit>, LoadErrorKind> {
        let call = self.call();
        let (policy, origin, clock) = (&call.policy, &call.cache.origin, &call.instance.clock);
        if self
            .turns()
            .all(|it| it.call.gives_up(&it.seat, clock.mono_time()))
        {
            return Err(LoadErrorKind::TimedOut);
        }
        let deadline = self.admission_deadline();
        let breaker = policy.max_load_failures.filter(|_| deadline.is_some());
        let open = |limit| {
            origin
                .breaker
                .is_open(limit, policy.retry_interval, clock.ttl_time())
        };
        if breaker.is_some_and(open) {
            return Err(LoadErrorKind::BreakerOpen);
        }

        let mut place = None;
        if let Some(limit) = policy.max_concurrent_loads {
            place = origin.places.try_take(limit);
            if place.is_none() {
                let _queued: Vec<_> = self.turns().map(|it| it.seat.flight().queue()).collect();
                let wait = deadline.unwrap_or(MonoTime::MAX).since(clock.mono_time());
                let taken = timeout(wait, self.take_place(limit)).await;
                place = Some(taken.map_err(|_| LoadErrorKind::Overloaded)?);
            }
        }
        if let Some(limit) = policy.max_loads_per_second {
            let wait = deadline.unwrap_or(MonoTime::MAX).since(clock.mono_time());
            let admitted = timeout(wait, origin.rate.admit(limit, clock)).await;
            admitted.map_err(|_| LoadErrorKind::RateLimited)?;
        }
        // It may have opened during the wait.
        if breaker.is_some_and(open) {
            return Err(LoadErrorKind::BreakerOpen);
        }
        if breaker.is_some() {
            origin.breaker.attempted(clock.ttl_time());
        }
        Ok(place)
    }

    /// Until when the load may wait. `None` if its caller could answer with nothing else.
    fn admission_deadline(&self) -> Option<MonoTime> {
        let call = self.call();
        if self.is_detached() || self.turns().all(|it| it.call.meanwhile(&it.seat).is_some()) {
            return Some(MonoTime::default());
        }
        let way_out = call.can_fail || self.turns().all(|it| it.call.fallback(&it.seat).is_some());
        let deadline = call.began + call.policy.max_wait;
        way_out.then(|| {
            call.time_limit()
                .map_or(deadline, |limit| limit.min(deadline))
        })
    }

    /// A body around this load may hold the place that it would wait for. It then borrows that one,
    /// which is idle for as long as the body waits.
    async fn take_place(&self, limit: u64) -> LoadPermit {
        let call = self.call();
        let wanted = &call.cache.name;
        let own = pin!(call.cache.origin.places.take(limit));
        let loans = call
            .context
            .frames(call.instance.id)
            .filter_map(|it| it.loan());
        let blocks = |loan: &&Loan| !call.instance.nesting.may_wait(&loan.cache, wanted);
        match loans.filter(blocks).map(|it| Arc::clone(&it.place)).next() {
            Some(lent) => select(own, pin!(lent.take(1))).await.factor_first().0,
            None => own.await,
        }
    }
}
