//! A hit that repeats an earlier one on the same thread.
//!
//! A thread remembers that [`judge`](crate::entry::judge) said `Serve`, and until when time alone
//! cannot change that. Whatever else could change it either advances the key's generation (an
//! evict, a purge, a new entry, a reload) or supersedes one of the entry's stamps or dependencies.

use std::time::Duration;

use parking_lot::MappedMutexGuard;

use super::info::info;
use super::lookup::UsableEntry;
use super::nested;
use super::request::Request;
use crate::audit::hits_until_audit;
use crate::context::{Context, ReadMode};
use crate::entry::{SharedEntry, Verdict};
use crate::instance::{Binding, CacheView};
use crate::l1::{CachedHit, KeyGeneration};
use crate::runtime::MonoTime;
use crate::telemetry::{Count, Level};

/// Remembered hits end by themselves, which makes room in a full table and empties an idle one.
const LONGEST_LIFE: Duration = Duration::from_secs(5);

/// It allocates nothing, and writes to nothing that another thread reads on a hit.
#[expect(
    clippy::inline_always,
    reason = "calls are a tenth of the time of a hit"
)]
#[inline(always)]
pub(super) fn get<'a>(request: &Request<'a>) -> Option<MappedMutexGuard<'a, SharedEntry>> {
    let entry = match Context::unless_plain(|context| get_and_report(request, context)) {
        None => accepted(request)?,
        Some(reported) => reported?,
    };
    let counters = &request.binding.cache.counters;
    counters.add(Count::L1Hit);
    if entry.is_negative() {
        counters.add(Count::NegativeHit);
    }
    Some(entry)
}

#[expect(
    clippy::inline_always,
    reason = "calls are a tenth of the time of a hit"
)]
#[inline(always)]
fn accepted<'a>(request: &Request<'a>) -> Option<MappedMutexGuard<'a, SharedEntry>> {
    // Callers that share a binding share its policy, but not their types or tags.
    entry(request).filter(|entry| {
        !entry.is_superseded()
            && request.reader.accepts(entry, request.tags)
            && request.reader.has_checked(entry)
    })
}

/// For a call inside `with_info` or another load, which wants to hear of the hit.
#[inline(never)]
fn get_and_report<'a>(
    request: &Request<'a>,
    context: &Context,
) -> Option<MappedMutexGuard<'a, SharedEntry>> {
    let &Request {
        instance, binding, ..
    } = request;
    let is_followed = nested::begin(request, context);
    if context.mode != ReadMode::Cached
        || context.transaction.is_some()
        || context.is_in_audit_of(instance.id, request.key.as_str())
    {
        return None;
    }
    // Read before the entry is: whatever it vouches for has then been applied to the entry.
    let confirmed = instance.confirmed();
    let entry = accepted(request)?;
    let as_of = entry.as_of.max(confirmed);
    if context
        .frame(instance.id)
        .is_some_and(|outer| as_of < outer.floor)
        || (entry.features().has_unlisted_reads && is_followed)
    {
        return None;
    }
    // Only these need the policy, which is slow to load.
    if context.is_observed() || is_followed {
        let bound = binding.bound.load();
        let view = bound.view();
        nested::answer(context, view, (request.key.as_str(), &entry), as_of, false);
        context.begin_read();
        context.report(|| info(view, &entry, Level::L1, false, instance.clock.ttl_time()));
    } else {
        nested::answer_without_entry(context, instance, as_of);
    }
    Some(entry)
}

/// For a call whose context or rules may have kept [`get`] from answering. It has the entry judged anew, and
/// still saves asking moka.
#[inline]
pub(super) fn entry_for_judging(request: &Request<'_>, context: &Context) -> Option<SharedEntry> {
    let may_be_refused = !context.is_plain() || request.reader.rules.is_some();
    may_be_refused.then(|| entry(request).map(|it| it.clone()))?
}

/// The entry that L1 has at the key, if this thread remembers it.
#[inline]
fn entry<'a>(request: &Request<'a>) -> Option<MappedMutexGuard<'a, SharedEntry>> {
    let (Binding { id, cache, .. }, now) =
        (request.binding, || request.instance.clock.coarse_time());
    cache.l1.entries.remembered(request.key.as_str(), *id, now)
}

/// `generation` is the key's from before `hit` was looked up.
pub(super) fn insert(
    view: CacheView<'_>,
    binding: &Binding,
    generation: KeyGeneration,
    hit: &UsableEntry,
    now: MonoTime,
) {
    let clock = &view.instance.clock;
    // A manual clock moves while the monotonic one does not.
    if let Verdict::Serve { until } = hit.verdict
        && until > now
        && !clock.is_manual()
    {
        let until = clock.coarse_time_before(until.min(now + LONGEST_LIFE));
        let hit = CachedHit::new(generation, binding.id, until, hit.entry.clone());
        let unaudited = view.policy.audit_share().map(hits_until_audit);
        view.cache.l1.entries.remember(hit.audit_after(unaudited));
    }
}
