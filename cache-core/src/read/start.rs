//! The start of every read, which needs no waiting and no allocation. Nearly all hits end here.

use std::sync::Arc;

use super::call::{CacheAccess, Call};
use super::lookup::{Lookup, UsableEntry};
use super::miss_cause::why_unfit;
use super::request::{OnHit, Request};
use super::{nested, thread_cache};
use crate::context::{Context, ReadMode, UncommittedWrite};
use crate::entry::{CheckedEntries, Criteria, EarlyRefresh, Floor, SharedEntry};
use crate::instance::CacheView;
use crate::runtime::{MonoTime, Now};
use crate::telemetry::{Count, MissCause};

/// Calls `on_hit` if the process has the answer, and otherwise gives the call that goes on down the
/// path. If it does neither, the caller is to run its body and leave the cache alone.
#[expect(
    clippy::inline_always,
    reason = "calls are a tenth of the time of a hit"
)]
#[inline(always)]
pub(crate) fn start(request: &Request<'_>, on_hit: OnHit<'_>) -> Option<Box<Call>> {
    if let Some(entry) = thread_cache::get(request) {
        on_hit.take(entry.value.as_ref());
        return None;
    }
    look_in_l1(request, on_hit)
}

#[inline(never)]
fn look_in_l1(request: &Request<'_>, on_hit: OnHit<'_>) -> Option<Box<Call>> {
    let &Request {
        instance, binding, ..
    } = request;
    let (cache, key) = (&*binding.cache, request.key.as_str());
    let generation = cache.l1.entries.generation(key);
    let (bound, context, now) = (
        binding.bound.load(),
        Context::current(),
        instance.clock.now(),
    );
    let (view, policy) = (bound.view(), &bound.policy);
    context.begin_read();

    let uncommitted = context
        .open_transaction()
        .and_then(|it| it.write_to(instance.id, &request.key.to_key()));
    let mut access = CacheAccess::of(request.on_miss, &context, uncommitted.is_some());
    let checked = CheckedEntries::default();
    let mut lookup = lookup(request, view, (&context, &checked), access, now.mono);
    let is_own_load = context.frames(instance.id).any(|it| it.is_loading(key));
    let may_audit = access == CacheAccess::Shared && !is_own_load;
    let mut audit = may_audit
        .then(|| {
            request
                .audits
                .draw(view, (binding, request.key), request.function, now.mono)
        })
        .flatten();

    let mut found = InL1::default();
    if !policy.bypass
        && context.mode == ReadMode::Cached
        && !context.is_in_audit_of(instance.id, key)
    {
        found = find(request, &lookup, uncommitted, now);
    }
    match found.hit {
        Some(hit) if hit.needs_no_load() => {
            lookup.serve(&hit);
            if let Some(pick) = &mut audit {
                pick.hit = hit.entry.into();
            } else {
                if found.is_new_to_thread {
                    thread_cache::insert(view, binding, generation, &hit, now.mono);
                }
                on_hit.take(hit.entry.value.as_ref());
                return None;
            }
        }
        Some(hit) if !hit.verdict.is_stale() => {
            lookup.criteria.early_refresh = EarlyRefresh::Of(hit.entry.identity());
        }
        #[cfg(feature = "bloom")]
        None if found.may_ask_filter && lookup.serve_from_filter() => {
            on_hit.take(None);
            return None;
        }
        _ => {}
    }

    if policy.bypass || context.mode == ReadMode::Bypass || is_own_load || instance.is_closed() {
        access = bypass(request, &context)?;
    }
    let found = (found.miss_cause, audit);
    Some(Call::new(
        request,
        &lookup,
        Arc::clone(&bound),
        (access, now),
        found,
    ))
}

/// What the call that begins `now` asks of an entry.
#[inline]
fn lookup<'a>(
    request: &Request<'a>,
    view: CacheView<'a>,
    (context, checked): (&'a Context, &'a CheckedEntries),
    access: CacheAccess,
    now: MonoTime,
) -> Lookup<'a> {
    let (
        CacheView {
            instance, policy, ..
        },
        key,
    ) = (view, request.key.as_str());
    let mut floor = instance
        .floor(policy, key, now)
        .unwrap_or(Floor::at(MonoTime::MAX));
    if let Some(outer) = context.frame(instance.id) {
        floor.since = floor.since.max(outer.floor);
    }
    Lookup {
        view,
        context,
        key,
        began: MonoTime::MAX,
        floor,
        criteria: Criteria {
            reader: request.reader,
            tags: request.tags,
            checked: Some(checked),
            policy,
            follows_nested: policy.follow_nested || nested::is_followed(context, instance),
            early_refresh: match policy.early_refresh {
                Some(_) if access == CacheAccess::Shared => EarlyRefresh::Chance(fastrand::f64()),
                _ => EarlyRefresh::Never,
            },
        },
    }
}

/// What the process has for a key.
#[derive(Default)]
struct InL1 {
    hit: Option<UsableEntry>,
    is_new_to_thread: bool,
    /// Why its entry would not do. `None` if it has none.
    miss_cause: Option<MissCause>,
    #[cfg(feature = "bloom")]
    may_ask_filter: bool,
}

/// Looks in the caller's transaction, if that has written the key, and otherwise in L1.
#[inline]
fn find(
    request: &Request<'_>,
    lookup: &Lookup<'_>,
    uncommitted: Option<UncommittedWrite>,
    now: Now,
) -> InL1 {
    let (
        CacheView {
            instance,
            cache,
            policy,
        },
        mut found,
    ) = (lookup.view, InL1::default());
    let check_rules = |entry: &SharedEntry| {
        if let Some(((id, rules), checked)) = request
            .reader
            .rules
            .zip(request.rules)
            .zip(lookup.criteria.checked)
            && !entry.has_passed(id)
        {
            checked.check(entry, id, entry.apply_rules(rules, now.ttl), now.ttl);
        }
    };
    match uncommitted {
        Some(UncommittedWrite::Put(entry)) => {
            check_rules(&entry);
            found.hit = lookup.judge_own_put(entry, now);
        }
        // A strict cache has no lease.
        _ if lookup.floor.since == MonoTime::MAX => found.miss_cause = Some(MissCause::Expired),
        Some(UncommittedWrite::Evict) => {}
        None => {
            #[cfg(feature = "bloom")]
            {
                found.may_ask_filter = lookup.context.open_transaction().is_none();
            }
            let confirmed = instance.confirmed();
            let remembered = thread_cache::entry_for_judging(request, lookup.context);
            found.is_new_to_thread = remembered.is_none();
            if policy.l1
                && let Some(entry) = remembered.or_else(|| cache.l1.entries.get(lookup.key))
            {
                found.miss_cause = Some(why_unfit(&entry, request, policy));
                check_rules(&entry);
                found.hit = lookup.judge_in_l1(entry, confirmed, now);
            }
        }
    }
    found
}

/// Counts a read that goes around the cache. It still becomes a call if it is a part of its own load.
#[cold]
fn bypass(request: &Request<'_>, context: &Context) -> Option<CacheAccess> {
    request.binding.cache.counters.add(Count::Bypassed);
    if context.mode == ReadMode::Refresh {
        nested::announce_request(request, context);
    }
    let innermost = context.frame(request.instance.id)?;
    (innermost.is_loading(request.key.as_str()) && request.rules.is_none()).then(|| {
        nested::answer_absent(context, request.instance, &request.key.to_key());
        CacheAccess::OwnLoad
    })
}
