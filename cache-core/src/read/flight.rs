//! Single-flight on this instance: a call leads its key's flight, or follows whoever does.

use std::pin::pin;
use std::sync::Arc;

use tokio::time::timeout;

use super::call::{CacheAccess, Call};
use super::leader::{FillTarget, Leader};
use super::lookup::UsableEntry;
use super::waiting::{Busy, Wait};
use crate::entry::{Refusal, Source};
use crate::l1::{FlightGuard, FlightResult, NextStep, WaitGuard};
use crate::runtime::{CHECK_INTERVAL, MonoTime, Now, PollWatchdog};
use crate::telemetry::Level;

/// How a follower's wait has ended.
pub(super) enum Followed {
    /// With the leader's value, or a stale entry.
    Hit(UsableEntry),
    /// The leader's value will not do for this caller.
    StartOver,
    /// It is the caller's turn.
    Leads,
}

impl<'a> Leader<'a> {
    /// Watches the stamps and joins the flight, as its leader or as a follower who may become one. From
    /// here on, an invalidation reaches the call.
    pub(super) fn join(call: &'a Call, watchdog: &'a Arc<PollWatchdog>, now: MonoTime) -> Self {
        let confirmed = call.instance.confirmed();
        // On an instance that hears nothing, an old flight may have missed a write.
        let recent = now.window_start(call.policy.degraded_ttl);
        let not_before = if confirmed < recent {
            recent
        } else {
            MonoTime::default()
        };
        call.instance.caches.between_writes(|| {
            let stamps = call.watch_stamps();
            let flight = call
                .cache
                .l1
                .join(&call.key, (&stamps, watchdog), not_before, now);
            Self {
                call,
                watchdog,
                stamps,
                confirmed,
                target: FillTarget::L1,
                evicted: None,
                permit: None,
                flight,
            }
        })
    }

    /// For a follower: waits for the leader's value, or for a turn to lead.
    pub(super) async fn follow(&mut self, wait: Wait) -> Result<Followed, Busy> {
        let (call, shared) = (self.call, Arc::clone(self.flight.shared()));
        let (mut waiting, mut is_circular) = (None, false);
        // Such a call comes after the load, and so is to find what the cache has made of the value.
        let is_after_load = shared.has_released_caller();
        loop {
            let changed = pin!(shared.changed.notified());
            let now = call.now();
            if let Some(offered) = shared
                .offered()
                .filter(|_| call.shares_loads() && call.context().is_plain())
            {
                call.check_rules(&offered.entry, now).await;
                if let Some(hit) = judge_result(call, offered, &self.flight, (self.confirmed, now))
                {
                    return Ok(Followed::Hit(hit));
                }
            }
            let overdue = is_circular
                || call.has_waited_enough(&self.flight, now.mono)
                || call.has_timed_out(&self.flight);
            match self.flight.next_step(self.watchdog, overdue, now.mono) {
                NextStep::Lead => return Ok(Followed::Leads),
                _ if !call.shares_loads() => {
                    self.flight = call.cache.l1.lead_alone(&call.key, self.watchdog, now.mono);
                    return Ok(Followed::Leads);
                }
                NextStep::Take(_) if is_after_load => return Ok(Followed::StartOver),
                NextStep::Take(result) => {
                    call.check_rules(&result.entry, now).await;
                    let hit = judge_result(call, result, &self.flight, (self.confirmed, now));
                    return Ok(hit.map_or(Followed::StartOver, Followed::Hit));
                }
                NextStep::Wait => {}
            }
            if let Some(stale) = call.stale_while_loading(&self.flight) {
                return Ok(Followed::Hit(stale));
            }
            if wait == Wait::Forbidden {
                return Err(Busy);
            }
            waiting = waiting.or_else(|| call.begin_wait());
            is_circular = waiting.as_ref().is_some_and(WaitGuard::is_circular);
            if !is_circular {
                _ = timeout(call.until_deadline(now.mono).min(CHECK_INTERVAL), changed).await;
            }
        }
    }

    /// The last flight may have filled L1 between the call's look at it and its joining. An entry there that
    /// is of some use, but needs a load, becomes the flight's stale entry.
    pub(super) async fn look_in_l1_again(&mut self, now: Now) -> Option<UsableEntry> {
        let (call, confirmed) = (self.call, self.call.instance.confirmed());
        (call.policy.l1 && call.access != CacheAccess::OriginOnly).then_some(())?;
        let entry = call.cache.l1.entries.peek(call.key.as_str())?;
        self.evicted = entry.evicted_fill();
        call.check_rules(&entry, now).await;
        let hit = call.lookup().judge_in_l1(entry, confirmed, now)?;
        if hit.needs_no_load() {
            self.flight.finish(
                FlightResult::found(hit.entry.clone(), Level::L1, hit.entry.as_of),
                false,
            );
            return Some(hit);
        }
        if call.shares_loads() {
            self.flight
                .shared()
                .set_stale_entry(Some((hit.entry, Level::L1)));
        }
        None
    }
}

/// Judges a flight's result for a call that did not produce it. `confirmed` is from before the call
/// joined. The flight was not poisoned then, so it reflects all writes up to that time.
pub(super) fn judge_result(
    call: &Call,
    result: FlightResult,
    flight: &FlightGuard<'_>,
    (confirmed, now): (MonoTime, Now),
) -> Option<UsableEntry> {
    // A tag that the flight learned from its result did not keep callers from joining. If that tag or a
    // dependency has been invalidated, this call may have come after that.
    let is_watched = |stamp| {
        flight
            .shared()
            .stamps
            .iter()
            .any(|it| Arc::ptr_eq(it, stamp))
    };
    let unguarded = result.refusal == Some(Refusal::Overtaken)
        || result.entry.has_void_dependency()
        || !result
            .entry
            .stamps()
            .filter(|it| it.superseded().is_some())
            .all(is_watched);
    // The body around a nested call may have begun after a hold-off, and would store the old row.
    let would_spread = result.refusal == Some(Refusal::Outdated) && call.is_nested();
    if (unguarded || would_spread) && result.began <= call.began.mono {
        return None;
    }
    let as_of = if unguarded {
        result.entry.as_of
    } else {
        result.entry.as_of.max(confirmed)
    };
    call.lookup()
        .judge((result.entry, result.level), Source::JustMade, as_of, now)
}
