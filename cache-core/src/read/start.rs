//! The start of every read, which needs no waiting and no allocation. Nearly all hits end here.

use std::sync::Arc;

use super::audit_pick::AuditPick;
use super::call::{CacheAccess, Call};
use super::lookup::Lookup;
use super::miss_cause::why_unfit;
use super::nested;
use super::request::{OnHit, Request};
use super::thread_cache;
use crate::context::{Context, ReadMode, UncommittedWrite};
use crate::entry::{CheckedEntries, Criteria, EarlyRefresh, Entry};
use crate::instance::CacheView;
use crate::l1::Entries;
use crate::runtime::{MonoTime, TtlTime};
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
        on_hit(entry.value.as_ref());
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
    let (policy, context, now) = (
        binding.policy.load(),
        Context::current(),
        instance.clock.now(),
    );
    context.begin_read();
    let outer_floor = context.frame(instance.id).map(|outer| outer.floor);
    let floor = instance.floor(&policy, key, now.mono);
    let floor = floor.map(|it| it.max(outer_floor.unwrap_or_default()));
    let transaction = context.open_transaction();
    let uncommitted = transaction.and_then(|it| it.write_to(instance.id, &request.key.to_key()));
    let mut access = CacheAccess::of(request.on_miss, &context, uncommitted.is_some());
    let is_own_load = || context.frames(instance.id).any(|it| it.is_loading(key));
    let checked = &CheckedEntries::default();
    let mut lookup = Lookup {
        view: CacheView {
            instance,
            cache,
            policy: &policy,
        },
        context: &context,
        key,
        began: MonoTime::MAX,
        criteria: Criteria {
            reader: request.reader,
            tags: request.tags,
            checked,
            policy: &policy,
            floor: floor.unwrap_or_default(),
            follows_nested: policy.follow_nested || nested::is_followed(&context, instance),
            early_refresh: match policy.early_refresh {
                Some(_) if access == CacheAccess::Shared => EarlyRefresh::Chance(fastrand::f64()),
                _ => EarlyRefresh::Never,
            },
        },
    };

    let mut audit = None;
    if let Some(share) = policy
        .audit_share()
        .filter(|_| access == CacheAccess::Shared && !is_own_load())
    {
        audit = AuditPick::draw(request, share, now.mono.window_start(policy.degraded_ttl));
    }
    let mut l1_finding = floor.is_none().then_some(MissCause::Expired);

    if !policy.bypass
        && context.mode == ReadMode::Cached
        && !context.is_in_audit_of(instance.id, key)
    {
        let check = |entry| check_rules(request, checked, entry, now.ttl);
        let mut from_moka = false;
        let in_l1 = |l1: &Entries, key: &str| {
            let entry = thread_cache::entry(request).map(|it| Arc::clone(&it));
            from_moka = entry.is_none();
            let entry = entry.or_else(|| l1.get(key));
            l1_finding = entry.as_ref().map(|it| why_unfit(it, request, &policy));
            entry.map(check)
        };
        let hit = match uncommitted {
            Some(UncommittedWrite::Put(entry)) => lookup.judge_own_put(check(entry), now.ttl),
            None if floor.is_some() => lookup.in_l1(in_l1, now.ttl),
            _ => None,
        };
        match (hit, &mut audit) {
            (Some(hit), Some(audit)) if hit.needs_no_load() => audit.l1_hit = Some(hit),
            (Some(hit), _) if hit.needs_no_load() => {
                lookup.serve(&hit, now.ttl);
                if from_moka {
                    thread_cache::insert(&lookup, binding, generation, &hit, now);
                }
                on_hit(hit.entry.value.as_ref());
                return None;
            }
            (Some(hit), _) if !hit.verdict.is_stale() => {
                lookup.criteria.early_refresh = EarlyRefresh::Of(hit.entry.lifetime.times.written);
            }
            #[cfg(feature = "bloom")]
            (None, _) if floor.is_some() && transaction.is_none() && lookup.serve_from_filter() => {
                on_hit(None);
                return None;
            }
            _ => {}
        }
    }

    if policy.bypass || context.mode == ReadMode::Bypass || is_own_load() || instance.is_closed() {
        access = bypass(request, &context)?;
    }
    let (early_refresh, policy) = (lookup.criteria.early_refresh, Arc::clone(&policy));
    let mut call = Call::new(request, policy, context, access, floor, early_refresh);
    call.audit = audit;
    call.miss_causes = call.find_miss_causes(l1_finding, now.ttl);
    Some(call)
}

/// Counts a read that skips the cache. `None` if its body just runs.
fn bypass(request: &Request<'_>, context: &Context) -> Option<CacheAccess> {
    request.binding.cache.counters.add(Count::Bypassed);
    if context.mode == ReadMode::Refresh {
        nested::announce_request(request, context);
    }
    let frame = context.frame(request.instance.id);
    let is_in_own_body = frame.is_some_and(|it| it.is_loading(request.key.as_str()));
    if !is_in_own_body || request.rules.is_some() {
        return None;
    }
    nested::answer_absent(context, request.instance, &request.key.to_key());
    Some(CacheAccess::OwnLoad)
}

#[inline]
fn check_rules(
    request: &Request<'_>,
    checked: &CheckedEntries,
    entry: Arc<Entry>,
    now: TtlTime,
) -> Arc<Entry> {
    if let Some((id, rules)) = request.reader.rules.zip(request.rules)
        && !entry.has_passed(id)
    {
        checked.check(&entry, id, entry.apply_rules(rules, now), now);
    }
    entry
}
