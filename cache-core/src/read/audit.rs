//! The audit: for a share of the hits the body runs too, and its value is compared with the entry.
//!
//! The caller gets the entry whatever the body does. A difference goes to `instance/audits.rs`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::task::unconstrained;
use tokio::time::timeout;

use super::call::Call;
use super::load::Loader;
use crate::context::{Collector, FrameKind, HeldPermit, LoadKind};
use crate::entry::{Answer, AnyValue, Entry, ListOrder, VoidFlag};
use crate::instance::{Difference, EntryWatch, PendingValue};
use crate::origin::LoadPermit;
use crate::telemetry::Count;

/// A hit must not hang with the origin. Its audit is given up after this time, or after this many
/// times as long as its entry took to load, if that is longer.
const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_IN_LOAD_TIMES: u32 = 4;

/// Audits begin only while the loads of the last second are under this part of `max_loads_per_second`.
/// A load cannot take back what they have used.
const PART_OF_RATE: u64 = 10;

struct Hit<'a> {
    call: &'a Call,
    key_flag: &'a VoidFlag,
    entry: &'a Arc<Entry>,
}

enum Compared {
    Same,
    Differs(Difference),
}

/// Runs the body once for those of `calls` that were picked and have hit.
pub(super) async fn audit(calls: &[Box<Call>], loader: Loader) {
    let picked: Vec<_> = calls.iter().filter_map(|call| Hit::of(call)).collect();
    let mut hits = Vec::new();
    for hit in &picked {
        if hit.origin_should_agree().await {
            hits.push(hit);
        }
    }
    let mut skipped = picked.len() as u64;
    for (hit, answer) in hits
        .iter()
        .zip(run(&hits, loader).await.unwrap_or_default())
    {
        // It calls the user's closures and `Serialize`.
        let compared = catch_unwind(AssertUnwindSafe(|| hit.compare(answer)));
        let (call, Ok(Some(compared))) = (hit.call, compared) else {
            continue;
        };
        skipped -= 1;
        match compared {
            Compared::Same => call.cache.counters.add(Count::AuditSame),
            Compared::Differs(difference) => {
                let audits_all = call.policy.audit_share() >= Some(1.0);
                call.instance
                    .record_difference(hit.entry, difference, audits_all)
                    .await;
            }
        }
    }
    calls[0]
        .cache
        .counters
        .add_many(Count::AuditSkipped, skipped);
}

/// The origin's answer for each of `hits`, unless it has no room or gives none that is fresh.
async fn run(hits: &[&Hit<'_>], Loader { body, handover }: Loader) -> Option<Vec<Answer>> {
    let &&Hit { call, entry, .. } = hits.first()?;
    let (instance, policy) = (&call.instance, &call.policy);
    // Waiting here could make a load around this call run into its timeout.
    if handover.is_none()
        && call
            .context()
            .frames(instance.id)
            .any(|it| it.is(LoadKind::Timed))
    {
        return None;
    }
    let permit_wanted = pin!(call.cache.limits.permits.wanted.notified());
    let permit = admit(call).ok()?;
    let mut _in_background = None;
    if let Some(handover) = handover {
        _in_background = instance.audits.begin_in_background();
        call.detach();
        _ = handover.send(Some(Arc::clone(entry)));
        tokio::task::yield_now().await;
    }

    let kind = FrameKind::Load {
        keys: hits.iter().map(|it| it.call.key.clone()).collect(),
        kind: LoadKind::Audit,
        permit: permit.as_ref().map(|_| HeldPermit::new(&call.cache)),
    };
    // As in a load that has a claim, the body's own cached reads reflect every write so far. Older
    // ones could differ from a right entry.
    let (mut context, began) = (call.context().clone(), instance.clock.event_time());
    let collector = call.follows_nested.then(|| Collector::new(false));
    let frame = context.enter(instance.id, kind, began, true, collector);
    let span = tracing::info_span!("cache.audit", cache = &*call.cache.name, keys = hits.len());
    let indices = hits.iter().map(|it| it.call.index).collect();
    let body = pin!(body.run_catching_panic(context, span, indices));

    let patience = PATIENCE.max(entry.lifetime.times.load_time() * PATIENCE_IN_LOAD_TIMES);
    let limit = policy.load_timeout.map_or(patience, |it| it.min(patience));
    match unconstrained(timeout(limit, select(body, permit_wanted))).await {
        Ok(Either::Left((Some(Ok(answers)), _))) if !frame.has_used_stale() => Some(answers),
        _ => None,
    }
}

struct NoRoom;

/// An audit never waits for a limit, and keeps well below each.
fn admit(call: &Call) -> Result<Option<LoadPermit>, NoRoom> {
    let (policy, limits, clock) = (&call.policy, &call.cache.limits, &call.instance.clock);
    let has_tripped = |limit| limits.breaker.has_tripped(limit);
    if policy.max_load_failures.is_some_and(has_tripped) {
        return Err(NoRoom);
    }
    let take = |limit: u64| limits.permits.try_take(limit.div_ceil(2)).ok_or(NoRoom);
    let permit = policy.max_concurrent_loads.map(take).transpose()?;
    let admit = |limit| limit >= PART_OF_RATE && limits.rate.try_admit(limit / PART_OF_RATE, clock);
    let is_admitted = policy.max_loads_per_second.is_none_or(admit);
    is_admitted.then_some(permit).ok_or(NoRoom)
}

impl<'a> Hit<'a> {
    fn of(call: &'a Call) -> Option<Self> {
        let pick = call.audit.as_deref()?;
        let hit = Self {
            call,
            key_flag: &pick.key_flag,
            entry: pick.served.get()?,
        };
        let is_first = call
            .context()
            .is_first_audit_of(call.instance.id, &call.key);
        is_first.then_some(hit)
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

    /// `None` if `answer` proves nothing.
    fn compare(&self, mut answer: Answer) -> Option<Compared> {
        let Self { call, entry, .. } = self;
        if let Some(declared) = &call.declared {
            declared.apply_to(&mut answer);
        }
        // A value that `unless` keeps out may be a partial one, as good as a failed load.
        answer.storable.then_some(())?;
        let are_same = |order| {
            let digest = |it: &Option<AnyValue>| it.as_ref().map(|it| it.digest(order)).transpose();
            Some(digest(&entry.value).ok()? == digest(&answer.value).ok()?)
        };
        if are_same(ListOrder::Counts)? {
            return Some(Compared::Same);
        }
        // The list may have come from a `HashMap`, or from a query without an order.
        if are_same(ListOrder::Ignored)? {
            call.cache.mistakes.report_audit_order();
            return None;
        }
        self.difference(answer.row_version).map(Compared::Differs)
    }

    /// With row versions, the body may have read a replica that lags behind the entry. Only the
    /// instance that made an entry knows its version.
    fn difference(&self, row_version: Option<u64>) -> Option<Difference> {
        let (Self { call, entry, .. }, versions) = (self, &self.call.cache.row_versions);
        let age = entry.lifetime.age(call.now());
        let may_be_lag = match versions.of(entry).zip(row_version) {
            Some((cached, loaded)) if loaded < cached => return None,
            Some(_) => false,
            None => {
                age < call.policy.degraded_ttl && (row_version.is_some() || versions.are_in_use())
            }
        };
        Some(Difference {
            cache: Arc::clone(&call.cache),
            function: call.function,
            age,
            entry: EntryWatch::new(entry, self.key_flag),
            due: call.instance.clock.mono_time() + call.policy.degraded_ttl,
            may_be_lag,
            hits: 1,
        })
    }
}
