//! Single-flight on this instance: a call leads its key's flight, or follows whoever does.

use std::pin::pin;
use std::sync::Arc;

use tokio::time::timeout;

use super::call::Call;
use super::leader::{FillTarget, Leader};
use super::lookup::UsableEntry;
use super::waiting::{Busy, Wait};
use crate::entry::{Source, Stamps};
use crate::l1::{FlightGuard, FlightResult, NextStep, WaitGuard};
use crate::runtime::{CHECK_INTERVAL, MonoTime, PollWatchdog};
use crate::telemetry::Level;

pub(super) enum JoinOutcome<'a> {
    Leader(Leader<'a>),
    /// With the leader's value or a stale entry, or with `None` if the call must start over.
    Follower(Option<UsableEntry>),
}

pub(super) async fn join_or_lead<'a>(
    call: &'a Call,
    watchdog: &'a Arc<PollWatchdog>,
    wait: Wait,
) -> Result<JoinOutcome<'a>, Busy> {
    let confirmed = call.instance.confirmed();
    let (mut flight, stamps) = join(call, confirmed);
    let shared = Arc::clone(flight.shared());
    let (mut waiting, mut is_circular) = (None, false);
    loop {
        let changed = pin!(shared.changed.notified());
        let now = call.instance.clock.mono_time();
        let overdue =
            is_circular || call.has_waited_enough(&flight, now) || call.has_timed_out(&flight);
        match flight.next_step(watchdog, overdue, now) {
            NextStep::Lead => break,
            _ if !call.shares_loads() => {
                flight = call.cache.l1.lead_alone(&call.key, watchdog, now);
                break;
            }
            NextStep::Take(result) => {
                call.check_rules(&result.entry).await;
                return Ok(JoinOutcome::Follower(judge_result(
                    call, result, &flight, confirmed,
                )));
            }
            NextStep::Wait => {}
        }
        if let Some(stale) = call.stale_while_loading(&flight) {
            return Ok(JoinOutcome::Follower(Some(stale)));
        }
        if wait == Wait::Forbidden {
            return Err(Busy);
        }
        waiting = waiting.or_else(|| call.begin_wait());
        is_circular = waiting.as_ref().is_some_and(WaitGuard::is_circular);
        if !is_circular {
            _ = timeout(call.until_deadline(now).min(CHECK_INTERVAL), changed).await;
        }
    }
    drop(waiting);

    // The last flight may have filled L1 between this call's look at it and its joining.
    match call.in_l1().await {
        Some(hit) if hit.needs_no_load() => {
            flight.finish(
                FlightResult::found(hit.entry.clone(), Level::L1, hit.entry.as_of),
                false,
            );
            return Ok(JoinOutcome::Follower(Some(hit)));
        }
        Some(stale) if call.shares_loads() => {
            shared.set_stale_entry(Some((stale.entry, Level::L1)));
        }
        _ => {}
    }
    Ok(JoinOutcome::Leader(Leader {
        call,
        watchdog,
        stamps,
        confirmed,
        seen: None,
        target: FillTarget::L1,
        permit: None,
        flight,
    }))
}

/// Watches the stamps and joins the flight. From here on, an invalidation reaches this call.
fn join(call: &Call, confirmed: MonoTime) -> (FlightGuard<'_>, Stamps) {
    let now = call.instance.clock.event_time();
    // On an instance that hears nothing, an old flight may have missed a write.
    let recent = now.window_start(call.policy.degraded_ttl);
    let not_before = if confirmed < recent {
        recent
    } else {
        MonoTime::default()
    };
    call.instance.caches.between_writes(|| {
        let stamps = call.watch_stamps();
        (
            call.cache.l1.join(&call.key, &stamps, not_before, now),
            stamps,
        )
    })
}

/// Judges a flight's result for a call that did not produce it. `confirmed` is from before the call
/// joined. The flight was not poisoned then, so it reflects all writes up to that time.
pub(super) fn judge_result(
    call: &Call,
    result: FlightResult,
    flight: &FlightGuard<'_>,
    confirmed: MonoTime,
) -> Option<UsableEntry> {
    // A tag that the flight learned from its result did not keep callers from joining. If that tag
    // or a dependency has been invalidated, this call may have come after that.
    let is_watched = |stamp| {
        flight
            .shared()
            .stamps
            .iter()
            .any(|it| Arc::ptr_eq(it, stamp))
    };
    let mut superseded = result
        .entry
        .stamps
        .iter()
        .filter(|it| it.superseded().is_some());
    let unguarded =
        result.overtaken || result.entry.has_void_dependency() || !superseded.all(is_watched);
    // The body around a nested call may have begun after a hold-off, and would store the old row.
    if (unguarded || (result.refused && call.is_nested())) && result.began <= call.began {
        return None;
    }
    let as_of = if unguarded {
        result.entry.as_of
    } else {
        result.entry.as_of.max(confirmed)
    };
    call.lookup().judge(
        (result.entry, result.level),
        Source::JustMade,
        as_of,
        call.now(),
    )
}
