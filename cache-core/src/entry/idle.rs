//! When an entry was last read, for `idle_ttl`.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use crate::runtime::TtlTime;

pub(crate) struct IdleTimer {
    last_read: AtomicU64,
    /// Until when L2 is known to keep the entry.
    kept_until: AtomicU64,
    /// Whether L2 is yet to hear of the last read.
    unreported: AtomicBool,
    idle_ttl: Duration,
    usable_until: TtlTime,
}

impl IdleTimer {
    pub(crate) fn new(
        idle_ttl: Duration,
        now: TtlTime,
        kept_for: Duration,
        usable_for: Duration,
    ) -> Self {
        Self {
            last_read: AtomicU64::new(now.0),
            kept_until: AtomicU64::new((now + kept_for).0),
            unreported: AtomicBool::new(false),
            idle_ttl,
            usable_until: now + usable_for,
        }
    }

    pub(crate) fn idle_for(&self, now: TtlTime) -> Duration {
        now.since(TtlTime(self.last_read.load(Ordering::Relaxed)))
    }

    /// Notes a read, and says whether it is the first that L2 has not heard of.
    pub(crate) fn note_read(&self, now: TtlTime) -> bool {
        self.last_read.fetch_max(now.0, Ordering::Relaxed);
        !self.unreported.load(Ordering::Acquire) && !self.unreported.swap(true, Ordering::AcqRel)
    }

    /// L2 need not hear of reads before the entry has run through half of its time there.
    pub(crate) fn is_report_due(&self, now: TtlTime) -> bool {
        TtlTime(self.kept_until.load(Ordering::Relaxed)) <= now + self.idle_ttl / 2
    }

    /// How much longer L2 is to keep the entry.
    pub(crate) fn report(&self, now: TtlTime) -> Duration {
        self.unreported.store(false, Ordering::Release);
        let keep_for = self.idle_ttl.saturating_sub(self.idle_for(now));
        self.kept_until.store((now + keep_for).0, Ordering::Relaxed);
        keep_for.min(self.usable_until.since(now))
    }
}
