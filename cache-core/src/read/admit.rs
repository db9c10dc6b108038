//! Lets a load through to the origin: past its breaker, its concurrency limit and its rate limit.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select;
use tokio::time::timeout;

use super::call::Call;
use super::leader::Leader;
use crate::context::{Frame, HeldPermit};
use crate::origin::{LoadErrorKind, LoadPermit};
use crate::runtime::MonoTime;
use crate::runtime::blocking::may_wait;

/// Waits until the load of `leaders`, of which `call` is the first, may begin. It is shed only if its
/// caller has something else to answer with.
pub(super) async fn admit(
    call: &Call,
    leaders: &[Leader<'_>],
) -> Result<Option<LoadPermit>, LoadErrorKind> {
    let (policy, limits, clock) = (&call.policy, &call.cache.limits, &call.instance.clock);
    if leaders.iter().all(|it| it.call.has_timed_out(&it.flight)) {
        return Err(LoadErrorKind::TimedOut);
    }
    let deadline = LazyLock::new(|| deadline(call, leaders));
    let time_left = || deadline.map(|it| it.since(clock.mono_time()));
    let max_failures = policy.max_load_failures.filter(|_| deadline.is_some());
    let is_open = |limit| {
        limits
            .breaker
            .is_open(limit, policy.retry_interval, call.now().ttl)
    };
    if max_failures.is_some_and(is_open) {
        return Err(LoadErrorKind::BreakerOpen);
    }

    let mut permit = None;
    if let Some(limit) = policy.max_concurrent_loads {
        permit = limits.permits.try_take(limit);
        if permit.is_none() {
            limits.permits.wanted.notify_waiters();
            let _waiting: Vec<_> = leaders
                .iter()
                .map(|it| it.flight.shared().wait_for_permit())
                .collect();
            let taken = Box::pin(within(time_left(), take_permit(call, limit))).await;
            permit = taken.ok_or(LoadErrorKind::Overloaded)?;
        }
    }
    if let Some(limit) = policy.max_loads_per_second {
        let admitted = Box::pin(within(time_left(), limits.rate.admit(limit, clock))).await;
        admitted.ok_or(LoadErrorKind::RateLimited)?;
    }
    // It may have opened during the wait.
    if max_failures.is_some_and(is_open) {
        return Err(LoadErrorKind::BreakerOpen);
    }
    if max_failures.is_some() {
        limits.breaker.attempted(call.now().ttl);
    }
    Ok(permit)
}

/// Waits for `turn`. `None` if the load is shed. `Some(None)` if its caller can neither wait nor give up,
/// so that it goes past the limit.
async fn within<T>(
    time_left: Option<Duration>,
    turn: impl Future<Output = T>,
) -> Option<Option<T>> {
    match time_left {
        Some(left) if may_wait() => timeout(left, turn).await.ok().map(Some),
        None if may_wait() => Some(Some(turn.await)),
        Some(_) => turn.now_or_never().map(Some),
        None => Some(turn.now_or_never()),
    }
}

/// Until when the load may wait. `None` if its caller could answer with nothing else.
fn deadline(call: &Call, leaders: &[Leader<'_>]) -> Option<MonoTime> {
    if call.is_detached()
        || leaders
            .iter()
            .all(|it| it.call.stale_while_loading(&it.flight).is_some())
    {
        return Some(MonoTime::default());
    }
    let can_give_up = call.can_fail()
        || leaders
            .iter()
            .all(|it| it.call.fallback(&it.flight).is_some());
    let timeout_at = call.timeout_at().unwrap_or(MonoTime::MAX);
    can_give_up.then(|| timeout_at.min(call.began.mono + call.policy.max_wait))
}

/// A body around this load may hold the permit that it would wait for. It then borrows that one,
/// which is idle for as long as the body waits.
async fn take_permit(call: &Call, limit: u64) -> LoadPermit {
    let own = pin!(call.cache.limits.permits.take(limit));
    let blocks = |held: &&HeldPermit| {
        !call
            .instance
            .nesting
            .may_wait(&held.cache, &call.cache.name)
    };
    let blocking = call
        .context()
        .frames(call.instance.id)
        .filter_map(Frame::permit)
        .find(blocks);
    match blocking.map(|held| Arc::clone(&held.lent)) {
        Some(lent) => select(own, pin!(lent.take(1))).await.factor_first().0,
        None => own.await,
    }
}
