//! One run of a body for the hits that were picked. The caller gets the entries whatever the body does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::task::unconstrained;
use tokio::time::timeout;

use super::differences::Difference;
use super::entry_watch::EntryWatch;
use super::pick::Pick;
use crate::context::{Context, LoadKind};
use crate::entry::{Answer, AnyValue, DeclaredRules, ListOrder, SharedEntry, ValueType};
use crate::instance::{CacheView, PendingValue};
use crate::origin::LoadPermit;
use crate::store::Key;
use crate::telemetry::Count;

/// A hit must not hang with the origin. Its audit is given up after this time, or after this many
/// times as long as its entry took to load, if that is longer.
const MIN_TIMEOUT: Duration = Duration::from_secs(1);
const TIMEOUT_IN_LOAD_TIMES: u32 = 4;
/// Audits begin only while the loads of the last second are under this part of
/// `max_loads_per_second`. A load cannot take back what they have used.
const PART_OF_RATE: u64 = 10;

/// A read that was picked, and has hit.
pub(crate) struct Hit<'a> {
    /// Tells the read path which of its calls this is.
    pub(crate) position: usize,
    pub(crate) key: &'a Key,
    pub(crate) entry: &'a SharedEntry,
    pub(crate) value_type: ValueType,
    pub(crate) declared: Option<&'a DeclaredRules>,
    pub(crate) pick: &'a Pick,
}

/// An audit that the origin has room for.
pub(crate) struct Audit<'a> {
    view: CacheView<'a>,
    /// Not empty.
    pub(crate) hits: Vec<Hit<'a>>,
    pub(crate) permit: Option<LoadPermit>,
}

enum Compared {
    Same,
    Differs(Difference),
}

struct NoRoom;

impl<'a> Audit<'a> {
    /// `None` if no hit can be audited now. The caller, which is in `context`, waits for the audit unless
    /// it is `in_background`.
    pub(crate) async fn begin(
        view: CacheView<'a>,
        mut picked: Vec<Hit<'a>>,
        context: &Context,
        in_background: bool,
    ) -> Option<Self> {
        picked.retain(|hit| context.is_first_audit_of(view.instance.id, hit.key));
        let (count, mut hits) = (picked.len(), Vec::new());
        for hit in picked {
            if hit.origin_should_agree(view).await {
                hits.push(hit);
            }
        }
        // Waiting here could make a load around this call run into its timeout.
        let may_wait = in_background
            || !context
                .frames(view.instance.id)
                .any(|it| it.is(LoadKind::Timed));
        let permit = (may_wait && !hits.is_empty())
            .then(|| admit(view).ok())
            .flatten();
        let skipped = count - permit.as_ref().map_or(0, |_| hits.len());
        view.cache
            .counters
            .add_many(Count::AuditSkipped, skipped as u64);
        Some(Self {
            view,
            hits,
            permit: permit?,
        })
    }

    /// Awaits the origin's fresh answer for each hit, and compares. It gives up on `answers` when those
    /// take too long, or a load needs the permit.
    pub(crate) async fn finish(self, answers: impl Future<Output = Option<Vec<Answer>>>) {
        let (view, first) = (self.view, &self.hits[0]);
        let _running = first.pick.audits.note_running();
        let longest = MIN_TIMEOUT.max(first.entry.lifetime.load_time() * TIMEOUT_IN_LOAD_TIMES);
        let limit = view
            .policy
            .load_timeout
            .map_or(longest, |it| it.min(longest));
        let permit_wanted = view.cache.limits.permits.wanted.notified();
        let answers =
            match unconstrained(timeout(limit, select(pin!(answers), pin!(permit_wanted)))).await {
                Ok(Either::Left((Some(answers), _))) => answers,
                _ => Vec::new(),
            };
        drop(self.permit);
        let mut skipped = self.hits.len() as u64;
        for (hit, answer) in self.hits.iter().zip(answers) {
            // It calls the user's closures and `Serialize`.
            let Ok(Some(compared)) = catch_unwind(AssertUnwindSafe(|| hit.compare(view, answer)))
            else {
                continue;
            };
            skipped -= 1;
            match compared {
                Compared::Same => view.cache.counters.add(Count::AuditSame),
                Compared::Differs(difference) => {
                    hit.pick.audits.record(view, hit.entry, difference).await;
                }
            }
        }
        view.cache.counters.add_many(Count::AuditSkipped, skipped);
    }
}

/// An audit never waits for a limit, and keeps well below each.
fn admit(
    CacheView {
        instance,
        cache,
        policy,
    }: CacheView<'_>,
) -> Result<Option<LoadPermit>, NoRoom> {
    let limits = &cache.limits;
    if policy
        .max_load_failures
        .is_some_and(|limit| limits.breaker.has_tripped(limit))
    {
        return Err(NoRoom);
    }
    let take = |limit: u64| limits.permits.try_take(limit.div_ceil(2)).ok_or(NoRoom);
    let permit = policy.max_concurrent_loads.map(take).transpose()?;
    let admit = |limit| {
        limit >= PART_OF_RATE && limits.rate.try_admit(limit / PART_OF_RATE, &instance.clock)
    };
    policy
        .max_loads_per_second
        .is_none_or(admit)
        .then_some(permit)
        .ok_or(NoRoom)
}

impl Hit<'_> {
    /// False while a replica may lag under a hold-off, or the origin may lack a pending write.
    async fn origin_should_agree(&self, view: CacheView<'_>) -> bool {
        let (instance, budget) = (view.instance, view.instance.budget());
        !instance
            .caches
            .hold_offs
            .cover(self.entry.targets(), instance.clock.ttl_time())
            && (!view.writes_behind()
                || matches!(
                    view.find_pending_write(self.key, self.value_type, &budget)
                        .await,
                    None | Some(Ok(PendingValue::None))
                ))
    }

    /// `None` if `answer` proves nothing.
    fn compare(&self, view: CacheView<'_>, mut answer: Answer) -> Option<Compared> {
        if let Some(declared) = self.declared {
            declared.apply_to(&mut answer);
        }
        // A value that `unless` keeps out may be a partial one, as good as a failed load.
        answer.storable.then_some(())?;
        let are_same = |order| {
            let digest = |it: &Option<AnyValue>| it.as_ref().map(|it| it.digest(order)).transpose();
            Some(digest(&self.entry.value).ok()? == digest(&answer.value).ok()?)
        };
        if are_same(ListOrder::Counts)? {
            return Some(Compared::Same);
        }
        // The list may have come from a `HashMap`, or from a query without an order.
        if are_same(ListOrder::Ignored)? {
            view.cache.mistakes.report_audit_order();
            return None;
        }
        self.difference(view, answer.row_version)
            .map(Compared::Differs)
    }

    /// With row versions, the body may have read a replica that lags behind the entry.
    fn difference(&self, view: CacheView<'_>, row_version: Option<u64>) -> Option<Difference> {
        let (now, degraded_ttl) = (view.instance.clock.now(), view.policy.degraded_ttl);
        let age = self.entry.lifetime.age(now.ttl);
        let may_be_lag = match self.entry.features().row_version.zip(row_version) {
            Some((cached, loaded)) if loaded < cached => return None,
            Some(_) => false,
            None => {
                age < degraded_ttl
                    && (row_version.is_some() || view.cache.row_versions.are_in_use())
            }
        };
        Some(Difference {
            cache: Arc::clone(&view.cache.name),
            counters: Arc::clone(&view.cache.counters),
            function: self.pick.function,
            age,
            entry: EntryWatch::new(self.entry, &self.pick.key_flag),
            due: now.mono + degraded_ttl,
            may_be_lag,
            hits: 1,
        })
    }
}
