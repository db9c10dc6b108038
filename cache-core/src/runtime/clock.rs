//! The two clocks of an instance.
//!
//! [`TtlTime`] ages entries, and a test can move it by hand. [`MonoTime`] times heartbeats, claims
//! and leases. It always follows the runtime, so that a test which skips an hour does not also make
//! its instance look disconnected for an hour. Both count the time that the machine was suspended.

use std::ops::Add;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::Instant;

use super::blocking::is_blocking_call;
use super::own_line::OwnLine;
use super::uptime::Uptime;

/// A safe bound on how far the system's coarse clock lags. It advances every 1 to 16 ms.
const COARSE_LAG: Duration = Duration::from_millis(250);

/// The clock that ages entries.
///
/// The default is the runtime's monotonic clock, so it follows `tokio::time::pause`. On Linux it also
/// counts the time that the machine was suspended.
#[derive(Clone, Debug)]
pub struct Clock {
    origin: Instant,
    /// The nanoseconds that the machine had been suspended before `origin`.
    suspended_before: u64,
    manual: Option<ManualClock>,
    last_event: Arc<OwnLine<AtomicU64>>,
    /// True if the runtime's time cannot be paused, so the system's coarse clock can stand in for it.
    unpausable: bool,
    /// The runtime, if its time can be paused.
    pausable: Option<Handle>,
}

impl Clock {
    /// How far the clock has moved.
    #[must_use]
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.ttl_time().0)
    }

    #[inline]
    pub(crate) fn mono_time(&self) -> MonoTime {
        // A plain function's path runs in the library's runtime, whose time would not be paused.
        let pausable = self.pausable.as_ref().filter(|_| is_blocking_call());
        let _entered = pausable.map(Handle::enter);
        let awake = nanos(self.origin.elapsed());
        MonoTime(
            awake.saturating_add(
                Uptime::now()
                    .suspended
                    .saturating_sub(self.suspended_before),
            ),
        )
    }

    /// Adapts the clock to the runtime that it will run on. Only a single-threaded one can be paused.
    pub(crate) fn for_runtime(mut self, runtime: &Handle) -> Self {
        self.unpausable |= runtime.runtime_flavor() == RuntimeFlavor::MultiThread;
        self.pausable = (!self.unpausable).then(|| runtime.clone());
        self
    }

    /// For a runtime of the library's own.
    pub(crate) fn never_paused(mut self) -> Self {
        self.unpausable = true;
        self
    }

    /// A less exact time than `mono_time`, at a fraction of its cost on a multi-threaded runtime.
    #[inline]
    pub(crate) fn coarse_time(&self) -> CoarseTime {
        if self.unpausable {
            CoarseTime(coarse_now())
        } else {
            CoarseTime(self.mono_time().0)
        }
    }

    /// Converts `deadline` to a coarse time that is reached no later than it.
    pub(crate) fn coarse_time_before(&self, deadline: MonoTime) -> CoarseTime {
        if !self.unpausable {
            return CoarseTime(deadline.0);
        }
        // The coarse clock is read first, so a delay between the readings makes the result earlier.
        let now = coarse_now();
        let left = deadline.since(self.mono_time()).saturating_sub(COARSE_LAG);
        CoarseTime(now.saturating_add(nanos(left)))
    }

    pub(crate) fn is_manual(&self) -> bool {
        self.manual.is_some()
    }

    pub(crate) fn ttl_time(&self) -> TtlTime {
        self.now().ttl
    }

    pub(crate) fn now(&self) -> Now {
        let mono = self.mono_time();
        let manual = self.manual.as_ref().map(|it| it.0.load(Ordering::Acquire));
        let ttl = TtlTime(manual.unwrap_or(mono.0));
        Now { ttl, mono }
    }

    /// The time, made later than every earlier result. Comparing two results tells which event came
    /// first, even if the clock is coarse or paused.
    pub(crate) fn event_time(&self) -> MonoTime {
        self.event_at(self.now()).mono
    }

    /// The same for both clocks, from a reading that was taken during the event.
    pub(crate) fn event_at(&self, now: Now) -> Now {
        let later = |last: u64| last.max(now.mono.0) + 1;
        let last = self
            .last_event
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, |it| Some(later(it)));
        Now {
            mono: MonoTime(later(last.unwrap_or_else(|it| it))),
            ..now
        }
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            origin: Instant::now(),
            suspended_before: Uptime::now().suspended,
            manual: None,
            last_event: Arc::default(),
            unpausable: false,
            pausable: None,
        }
    }
}

impl From<ManualClock> for Clock {
    fn from(manual: ManualClock) -> Self {
        Self {
            manual: Some(manual),
            ..Self::default()
        }
    }
}

/// A clock for tests: entries age only when it is moved. Clones share one time.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock that stands still.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Ages every entry by `step`.
    pub fn advance(&self, step: Duration) {
        let later = |now: u64| Some(now.saturating_add(nanos(step)));
        _ = self
            .0
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, later);
    }
}

#[inline]
fn coarse_now() -> u64 {
    let Uptime { awake, suspended } = Uptime::now();
    awake.saturating_add(suspended)
}

/// One reading of both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub(crate) ttl: TtlTime,
    pub(crate) mono: MonoTime,
}

/// Nanoseconds on the clock that ages entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TtlTime(pub(crate) u64);

/// Nanoseconds on the clock that times heartbeats, claims and leases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MonoTime(pub(crate) u64);

/// A cheap and inexact time, which can only be compared with another of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CoarseTime(pub(crate) u64);

macro_rules! saturating_arithmetic {
    ($($time:ty),*) => {$(
        impl Add<Duration> for $time {
            type Output = Self;

            fn add(self, span: Duration) -> Self {
                Self(self.0.saturating_add(nanos(span)))
            }
        }

        impl $time {
            pub(crate) fn since(self, earlier: Self) -> Duration {
                Duration::from_nanos(self.0.saturating_sub(earlier.0))
            }
        }
    )*};
}

saturating_arithmetic!(TtlTime, MonoTime);

impl MonoTime {
    pub(crate) const MAX: Self = Self(u64::MAX);

    /// The earliest time that is less than `span` before this one.
    pub(crate) fn window_start(self, span: Duration) -> Self {
        Self(self.0.saturating_add(1).saturating_sub(nanos(span)))
    }
}

/// An atomic [`MonoTime`] that only moves forward.
#[derive(Debug, Default)]
pub(crate) struct LatestTime(AtomicU64);

impl LatestTime {
    pub(crate) fn get(&self) -> MonoTime {
        MonoTime(self.0.load(Ordering::Acquire))
    }

    pub(crate) fn raise(&self, time: MonoTime) {
        self.0.fetch_max(time.0, Ordering::AcqRel);
    }
}

/// An atomic [`TtlTime`] that keeps the earliest time it was set to. `u64::MAX` means never set.
#[derive(Debug)]
pub(crate) struct EarliestTime(AtomicU64);

impl Default for EarliestTime {
    fn default() -> Self {
        Self::never()
    }
}

impl EarliestTime {
    pub(crate) const fn never() -> Self {
        Self(AtomicU64::new(u64::MAX))
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<TtlTime> {
        Some(self.0.load(Ordering::Acquire))
            .filter(|&it| it != u64::MAX)
            .map(TtlTime)
    }

    pub(crate) fn set(&self, time: TtlTime) {
        self.0.fetch_min(time.0.min(u64::MAX - 1), Ordering::AcqRel);
    }
}

#[inline]
pub(crate) fn nanos(span: Duration) -> u64 {
    u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::super::uptime::SIMULATED_SUSPEND;
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test(start_paused = true)]
    async fn a_suspend_moves_every_clock_past_a_deadline_within_it() {
        for unpausable in [false, true] {
            let clock = Clock {
                unpausable,
                ..Clock::default()
            };
            let remembered_until = clock.coarse_time_before(clock.mono_time() + HOUR);
            assert!(clock.coarse_time() < remembered_until);

            SIMULATED_SUSPEND.set(SIMULATED_SUSPEND.get() + nanos(HOUR));
            assert!(clock.coarse_time() >= remembered_until);
            assert_eq!(clock.mono_time(), MonoTime(nanos(HOUR)));
            assert_eq!(clock.elapsed(), HOUR);
        }
    }
}
