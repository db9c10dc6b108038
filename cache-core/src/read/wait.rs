//! Waiting for another caller's load, and the ways out of it: its answer, the incumbent, a deadline.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::call::{Call, Patience, Sighting};
use crate::context::ReadMode;
use crate::entry::Freshness;
use crate::instance::FlightGuard;
use crate::l1::{FlightResult, NextStep};
use crate::runtime::{MonoTime, NUDGE_INTERVAL};

pub(super) enum Waited {
    Answer(Sighting),
    /// The flight's answer will not do for this caller, who is to start over.
    NotForUs,
    /// This caller leads now.
    Turn,
    Busy,
}

/// Whether the origin has lately failed to replace an incumbent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trouble {
    None,
    /// It is too soon to try again.
    Resting,
    RetryDue,
}

impl Call {
    /// `confirmed` is from before the boarding. The flight was not poisoned then, so it reflects
    /// all writes up to that tick.
    pub(super) async fn wait(
        &self,
        seat: &mut FlightGuard,
        confirmed: MonoTime,
        patience: Patience,
    ) -> Waited {
        let flight = Arc::clone(seat.flight());
        loop {
            let news = pin!(flight.news.notified());
            let now = self.instance.clock.mono_time();
            let impatient = self.is_impatient(seat, now) || self.gives_up(seat, now);
            match seat.cue(&self.watchdog, impatient, now) {
                NextStep::Lead => return Waited::Turn,
                NextStep::Take(landing) => {
                    return self
                        .judge(landing, seat, confirmed)
                        .map_or(Waited::NotForUs, Waited::Answer);
                }
                NextStep::Wait => {}
            }
            if let Some(incumbent) = self.meanwhile(seat) {
                return Waited::Answer(incumbent);
            }
            if patience == Patience::None {
                return Waited::Busy;
            }
            _ = timeout(self.until_deadline(now).min(NUDGE_INTERVAL), news).await;
        }
    }

    /// The flight's answer, if it will do for this caller.
    pub(super) fn judge(
        &self,
        landing: FlightResult,
        seat: &FlightGuard,
        confirmed: MonoTime,
    ) -> Option<Sighting> {
        let (entry, watched) = (&landing.entry, &seat.flight().stamps);
        // A tag that the flight learned from its answer did not keep joiners out. If that tag has
        // been invalidated, this caller may have come after it.
        let unguarded = entry.stamps.iter().any(|stamp| {
            stamp.superseded().is_some() && !watched.iter().any(|it| Arc::ptr_eq(it, stamp))
        });
        let as_of = if unguarded {
            entry.as_of
        } else {
            entry.as_of.max(confirmed)
        };
        // The body around a nested call may have begun after the hold, and would store the old row.
        let doubtful = unguarded || (landing.refused && self.is_nested());
        let will_do = as_of >= self.floor
            && (!doubtful || landing.began > self.began)
            && self.reader.takes(entry, self.tags());
        let freshness = if entry.from_stale {
            Freshness::Fallback
        } else {
            Freshness::Fresh
        };
        will_do.then_some(Sighting {
            landing,
            freshness,
            as_of,
        })
    }

    /// The incumbent, if this caller may be served it in the place of a load that fails.
    pub(super) fn fallback(&self, seat: &FlightGuard) -> Option<Sighting> {
        let confirmed = self.instance.confirmed();
        let landing = seat
            .incumbent()
            .filter(|_| self.context.mode != ReadMode::Refresh)?;
        let freshness = landing
            .entry
            .freshness(&self.policy, self.instance.clock.ttl_time());
        let as_of = landing.entry.as_of.max(confirmed);
        let will_do = freshness != Freshness::Gone
            && as_of >= self.floor
            && self.reader.takes(&landing.entry, self.tags());
        will_do.then_some(Sighting {
            landing,
            freshness,
            as_of,
        })
    }

    /// The incumbent, if this caller may be served it so as not to wait.
    pub(super) fn meanwhile(&self, seat: &FlightGuard) -> Option<Sighting> {
        let incumbent = self.fallback(seat)?;
        let at_once = match incumbent.freshness {
            Freshness::Fresh => {
                self.policy.early_refresh.is_some() || self.policy.stale_while_revalidate.is_some()
            }
            // What a load makes of a stale value is not stored, so a nested call had better wait.
            Freshness::StaleWhileRevalidate => !self.is_nested(),
            Freshness::Fallback | Freshness::Gone => false,
        };
        (at_once || self.trouble(&incumbent) != Trouble::None).then_some(incumbent)
    }

    fn is_nested(&self) -> bool {
        self.context.frames(self.instance.id).next().is_some()
    }

    pub(super) fn trouble(&self, incumbent: &Sighting) -> Trouble {
        let now = self.instance.clock.ttl_time();
        let age = incumbent.landing.entry.life.age(now);
        match self.cache.origin.failing.failed_at(&self.key) {
            Some(failed) if now.since(failed) > age => Trouble::None,
            Some(failed) if now < failed + self.policy.retry_interval => Trouble::Resting,
            Some(_) => Trouble::RetryDue,
            None => Trouble::None,
        }
    }

    /// Whether the call is to load by itself rather than wait any longer.
    pub(super) fn is_impatient(&self, seat: &FlightGuard, now: MonoTime) -> bool {
        // The leader may be waiting for the very place that a body around this call holds.
        let holds_place = || {
            self.context
                .frames(self.instance.id)
                .any(|it| it.loan().is_some())
        };
        now >= self.began + self.policy.max_wait || (holds_place() && seat.flight().is_queued())
    }

    /// Whether the call has waited out its `load_timeout`, and has something else to answer with.
    pub(super) fn gives_up(&self, seat: &FlightGuard, now: MonoTime) -> bool {
        self.time_limit().is_some_and(|limit| now >= limit)
            && (self.can_fail || self.fallback(seat).is_some())
    }

    /// The leader's wait for the store is allowed for, so that a slow store fails no call.
    pub(super) fn time_limit(&self) -> Option<MonoTime> {
        Some(self.began + self.policy.load_timeout? + self.instance.budget().left())
    }

    pub(super) fn until_deadline(&self, now: MonoTime) -> Duration {
        let time_limit = self
            .time_limit()
            .filter(|&limit| limit > now)
            .unwrap_or(MonoTime::MAX);
        time_limit.min(self.began + self.policy.max_wait).since(now)
    }
}
