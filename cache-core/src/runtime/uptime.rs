//! The system's cheapest clock, and the time that the machine has spent suspended.
//!
//! Monotonic clocks stand still in a suspend, so a machine that resumes would believe that its leases
//! still run and its entries are fresh.

/// One reading, in nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct Uptime {
    /// A monotonic time that advances every few milliseconds, and not in a suspend.
    pub(super) awake: u64,
    pub(super) suspended: u64,
}

impl Uptime {
    #[inline]
    pub(super) fn now() -> Self {
        let now = system::uptime();
        #[cfg(test)]
        let now = Self {
            suspended: now.suspended + SIMULATED_SUSPEND.get(),
            ..now
        };
        now
    }
}

#[cfg(test)]
thread_local! {
    /// Nanoseconds that this thread takes the machine to have been suspended, since no test can suspend it.
    pub(super) static SIMULATED_SUSPEND: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

#[cfg(target_os = "linux")]
mod system {
    use std::cell::Cell;
    use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

    use rustix::time::{ClockId, clock_gettime};

    use super::Uptime;

    /// Two ticks of the slowest coarse clock. A smaller difference between readings means nothing.
    const NOISE_NANOS: u64 = 20_000_000;

    static SUSPENDS: Suspends = Suspends::new();

    thread_local! {
        /// The coarse wall clock at this thread's last reading, and that reading.
        static LAST: Cell<Option<(i64, Uptime)>> = const { Cell::new(None) };
    }

    /// Most calls read one clock: while the wall clock stands, there has been no tick and no suspend.
    #[inline]
    pub(super) fn uptime() -> Uptime {
        let wall = read(ClockId::RealtimeCoarse);
        match LAST.get() {
            Some((then, uptime)) if then == wall => uptime,
            _ => read_anew(wall),
        }
    }

    #[cold]
    fn read_anew(wall: i64) -> Uptime {
        let awake = read(ClockId::MonotonicCoarse);
        let uptime = Uptime {
            awake: awake.cast_unsigned(),
            suspended: SUSPENDS.total(wall.wrapping_sub(awake), measure_suspends),
        };
        LAST.set(Some((wall, uptime)));
        uptime
    }

    #[inline]
    #[allow(
        clippy::useless_conversion,
        reason = "`tv_nsec` is narrower on some targets"
    )]
    fn read(clock: ClockId) -> i64 {
        let time = clock_gettime(clock);
        time.tv_sec
            .wrapping_mul(1_000_000_000)
            .wrapping_add(time.tv_nsec.into())
    }

    /// A delay between two readings can only make their difference too small, so the largest counts.
    fn measure_suspends() -> u64 {
        let once = |_| read(ClockId::Boottime) - read(ClockId::Monotonic);
        (0..3).map(once).fold(0, i64::max).cast_unsigned()
    }

    /// Remembers the time spent suspended, because `CLOCK_BOOTTIME` has no coarse form and is too slow
    /// for a hit. A suspend also moves the wall clock away from the monotonic one, which is cheap to see.
    struct Suspends {
        total: AtomicU64,
        /// How far the wall clock was ahead of the monotonic one when `total` was measured.
        wall_offset: AtomicI64,
    }

    impl Suspends {
        const fn new() -> Self {
            Self {
                total: AtomicU64::new(0),
                wall_offset: AtomicI64::new(i64::MIN),
            }
        }

        fn total(&self, wall_offset: i64, measure: fn() -> u64) -> u64 {
            if wall_offset.abs_diff(self.wall_offset.load(Ordering::Acquire)) > NOISE_NANOS {
                self.update(wall_offset, measure);
            }
            self.total.load(Ordering::Acquire)
        }

        fn update(&self, wall_offset: i64, measure: fn() -> u64) {
            let total = measure();
            // Noise must not move a clock that a test has paused.
            if total > self.total.load(Ordering::Acquire) + NOISE_NANOS {
                self.total.fetch_max(total, Ordering::AcqRel);
            }
            self.wall_offset.store(wall_offset, Ordering::Release);
        }
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn a_suspend_counts_and_setting_the_wall_clock_does_not() {
            const HOUR: u64 = 3_600_000_000_000;
            let (suspends, hour) = (Suspends::new(), HOUR.cast_signed());
            assert_eq!(suspends.total(0, || 0), 0);
            assert_eq!(
                suspends.total(4_000_000, || panic!("a tick is no suspend")),
                0
            );
            assert_eq!(suspends.total(hour, || HOUR), HOUR);
            assert_eq!(suspends.total(hour, || panic!("it is measured once")), HOUR);
            assert_eq!(suspends.total(5 * hour, || HOUR + 30), HOUR);
            assert_eq!(suspends.total(-hour, || HOUR - 30), HOUR);
            assert_eq!(suspends.total(0, || 2 * HOUR), 2 * HOUR);
        }
    }
}

/// Elsewhere a suspend counts only if the system's monotonic clock counts it.
#[cfg(not(target_os = "linux"))]
mod system {
    use super::Uptime;

    #[inline]
    pub(super) fn uptime() -> Uptime {
        // `Instant::now` also writes the time to a global, which all threads would contend on.
        let ticks = coarsetime::Instant::now_without_cache_update().as_ticks();
        Uptime {
            awake: coarsetime::Duration::from_ticks(ticks).as_nanos(),
            suspended: 0,
        }
    }
}
