//! The audit: for a share of the hits the body runs too, and its value is compared with the entry.
//!
//! The caller gets the entry whatever the body does. A difference goes to `instance/audits.rs`.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::unconstrained;
use tokio::time::timeout;

use super::call::Call;
use super::load::Loader;
use crate::context::{Collector, FrameKind, HeldPermit};
use crate::entry::{Answer, AnyValue, Entry, VoidFlag};
use crate::instance::{Difference, PendingValue};
use crate::origin::LoadPermit;
use crate::runtime::TtlTime;
use crate::telemetry::Count;

/// A hit must not hang with the origin. Its audit is given up after this time, or after this many
/// times as long as its entry took to load, if that is longer.
const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_IN_LOAD_TIMES: u32 = 4;

struct Hit<'a> {
    call: &'a Call,
    key_flag: &'a VoidFlag,
    entry: &'a Arc<Entry>,
}

/// Runs the body once for those of `calls` that were picked and have hit, if the origin has room.
pub(super) async fn audit(calls: &[Box<Call>], Loader { body, handover }: Loader) {
    let mut hits = Vec::new();
    for hit in calls.iter().filter_map(|call| Hit::of(call)) {
        if hit.origin_should_agree().await {
            hits.push(hit);
        }
    }
    let Some(&Hit { call, entry, .. }) = hits.first() else {
        return;
    };
    let Ok(permit) = admit(call) else {
        return;
    };
    let (instance, policy) = (&call.instance, &call.policy);
    let mut _in_background = None;
    if let Some(handover) = handover {
        _in_background = instance.audits.begin_in_background();
        call.detach();
        _ = handover.send(Some(Arc::clone(entry)));
        tokio::task::yield_now().await;
    }

    let kind = FrameKind::Load {
        keys: hits.iter().map(|it| it.call.key.clone()).collect(),
        permit: permit.as_ref().map(|_| HeldPermit::new(&call.cache)),
        unstated: None,
    };
    // As in a load that has a claim, the body's own cached reads reflect every write so far. Older
    // ones could differ from a right entry.
    let (mut context, began) = (call.context().clone(), instance.clock.event_time());
    let collector = call.follows_nested.then(|| Collector::new(false));
    let frame = context.enter(instance.id, kind, began, true, collector);
    let span = tracing::info_span!("cache.audit", cache = &*call.cache.name, keys = hits.len());
    let indices = hits.iter().map(|it| it.call.index).collect();
    let run = pin!(body.run_catching_panic(context, span, indices));

    let patience = PATIENCE.max(entry.lifetime.times.load_time() * PATIENCE_IN_LOAD_TIMES);
    let limit = policy.load_timeout.map_or(patience, |it| it.min(patience));
    if let Ok(Some(Ok(answers))) = unconstrained(timeout(limit, run)).await
        && !frame.has_used_stale()
    {
        for (hit, answer) in hits.iter().zip(answers) {
            hit.compare(answer);
        }
    }
}

struct NoRoom;

/// An audit never waits for a limit, and leaves half of each to the loads that callers need.
fn admit(call: &Call) -> Result<Option<LoadPermit>, NoRoom> {
    let (policy, limits) = (&call.policy, &call.cache.limits);
    if (policy.max_load_failures).is_some_and(|limit| limits.breaker.has_tripped(limit)) {
        return Err(NoRoom);
    }
    let take = |limit: u64| limits.permits.try_take(limit.div_ceil(2)).ok_or(NoRoom);
    let permit = policy.max_concurrent_loads.map(take).transpose()?;
    let admit = |limit: u64| (limits.rate).try_admit(limit.div_ceil(2), &call.instance.clock);
    let is_admitted = policy.max_loads_per_second.is_none_or(admit);
    is_admitted.then_some(permit).ok_or(NoRoom)
}

impl<'a> Hit<'a> {
    fn of(call: &'a Call) -> Option<Self> {
        let audit = call.audit.as_deref()?;
        Some(Self {
            call,
            key_flag: &audit.key_flag,
            entry: audit.served.get()?,
        })
    }

    /// False while a replica may lag under a hold-off, or the origin may lack a pending write.
    async fn origin_should_agree(&self) -> bool {
        let (call, hold_offs) = (self.call, &self.call.instance.caches.hold_offs);
        !hold_offs.cover(self.entry.targets(), call.now())
            && (!call.view().writes_behind()
                || matches!(
                    Box::pin(call.find_pending_write()).await,
                    None | Some(Ok(PendingValue::None))
                ))
    }

    fn compare(&self, mut answer: Answer) {
        let (Self { call, entry, .. }, now) = (self, self.call.now());
        if let Some(declared) = &call.declared {
            declared.apply_to(&mut answer);
        }
        let digest = |value: &Option<AnyValue>| value.as_ref().map(AnyValue::digest).transpose();
        // A value that `unless` keeps out may be a partial one, as good as a failed load.
        let (true, Ok(cached), Ok(loaded)) =
            (answer.storable, digest(&entry.value), digest(&answer.value))
        else {
            return;
        };
        if cached == loaded {
            call.cache.counters.add(Count::AuditSame);
        } else if !(answer.row_version).is_some_and(|it| self.may_be_newer_than(it, now)) {
            let difference = Difference::new(
                (&call.cache, call.function),
                (entry, entry.lifetime.age(now)),
                self.key_flag.clone(),
                call.instance.clock.mono_time() + call.policy.degraded_ttl,
            );
            call.instance.audits.add(&call.key, difference);
        }
    }

    /// Whether a body that gave `row_version` may have read a replica which lags behind the entry. Only
    /// the instance that made an entry knows its version.
    fn may_be_newer_than(&self, row_version: u64, now: TtlTime) -> bool {
        match self.call.cache.row_versions.of(self.entry) {
            Some(own) => own > row_version,
            None => self.entry.lifetime.age(now) < self.call.policy.degraded_ttl,
        }
    }
}
