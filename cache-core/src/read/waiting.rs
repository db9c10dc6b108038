//! How long a call waits for a load, and when it takes its flight's stale entry instead.

use std::time::Duration;

use super::call::Call;
use super::lookup::UsableEntry;
use crate::context::{Frame, LoadKind, ReadMode};
use crate::entry::{Source, Verdict};
use crate::l1::{FlightGuard, WaitGuard};
use crate::runtime::MonoTime;
use crate::runtime::blocking::may_wait;

/// Whether a call may wait for another caller's load. A batch that leads other keys may not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    Allowed,
    Forbidden,
}

/// Another caller's load is under way, and this call may not wait for it.
pub(super) struct Busy;

impl Call {
    /// The stale entry, if it may be served in the place of a load that fails.
    pub(super) fn fallback(&self, flight: &FlightGuard<'_>) -> Option<UsableEntry> {
        let confirmed = self.instance.confirmed();
        let allowed = self.shares_loads() && self.context().mode != ReadMode::Refresh;
        let stale_entry = flight.stale_entry().filter(|_| allowed)?;
        let as_of = stale_entry.0.as_of.max(confirmed);
        self.lookup()
            .judge(stale_entry, Source::Replaced, as_of, self.now())
    }

    /// The stale entry, if it may be served in the place of waiting for a load.
    pub(super) fn stale_while_loading(&self, flight: &FlightGuard<'_>) -> Option<UsableEntry> {
        let (hit, policy) = (self.fallback(flight)?, &self.policy);
        let at_once = match hit.verdict {
            // What a load makes of a stale value is not stored, so a nested call had better wait.
            Verdict::ServeAndRefresh { stale: true } => !self.is_nested(),
            Verdict::KeepAsFallback | Verdict::Miss => false,
            _ => policy.early_refresh.is_some() || policy.stale_while_revalidate.is_some(),
        };
        (at_once || self.since_failed_refresh(&hit).is_some()).then_some(hit)
    }

    /// The stale entry, if its last refresh failed less than `retry_interval` ago.
    pub(super) fn stale_until_retry(&self, flight: &FlightGuard<'_>) -> Option<UsableEntry> {
        let hit = self.fallback(flight)?;
        (self.since_failed_refresh(&hit)? < self.policy.retry_interval).then_some(hit)
    }

    /// Records that the loads around the call wait for the load of its key. `None` if it is in none.
    pub(super) fn begin_wait(&self) -> Option<WaitGuard<'_>> {
        let frames = self.context().frames(self.instance.id);
        let loads = frames.filter(|it| !it.is(LoadKind::Audit));
        self.instance
            .caches
            .waits
            .begin(&self.key, loads.flat_map(Frame::loading))
    }

    /// Whether the call is to load by itself rather than wait any longer.
    pub(super) fn has_waited_enough(&self, flight: &FlightGuard<'_>, now: MonoTime) -> bool {
        // The leader may be waiting for the very permit that a body around this call holds.
        let holds_permit = || {
            self.context()
                .frames(self.instance.id)
                .any(|it| it.permit().is_some())
        };
        !may_wait()
            || now >= self.began.mono + self.policy.max_wait
            || (holds_permit() && flight.shared().is_waiting_for_permit())
    }

    /// Whether the call has waited out its `load_timeout`, and has something else to answer with.
    pub(super) fn has_timed_out(&self, flight: &FlightGuard<'_>) -> bool {
        self.timeout_at()
            .is_some_and(|limit| self.instance.clock.mono_time() >= limit)
            && (self.can_fail() || self.fallback(flight).is_some())
    }

    /// The leader's wait for the store is allowed for, so that a slow store fails no call.
    pub(super) fn timeout_at(&self) -> Option<MonoTime> {
        Some(self.began.mono + self.policy.load_timeout? + self.instance.store_timeout())
    }

    /// How long until `max_wait` or `load_timeout` runs out.
    pub(super) fn until_deadline(&self, now: MonoTime) -> Duration {
        let timeout_at = self.timeout_at().filter(|&limit| limit > now);
        timeout_at
            .unwrap_or(MonoTime::MAX)
            .min(self.began.mono + self.policy.max_wait)
            .since(now)
    }

    /// `None` if no load of the key has failed since the entry was written.
    fn since_failed_refresh(&self, hit: &UsableEntry) -> Option<Duration> {
        let (failed, now) = (
            self.cache.limits.failing.failed_at(&self.key)?,
            self.now().ttl,
        );
        Some(now.since(failed)).filter(|&since| since <= hit.entry.lifetime.age(now))
    }
}
