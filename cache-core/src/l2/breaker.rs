//! Keeps calls away from a store that has stopped answering.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::runtime::MonoTime;

/// One slow command fails every call behind it at once, so a count alone would open the breaker on
/// a healthy store. It takes this many failures, and this long without a success.
const FAILURES: u32 = 3;
const SILENCE: Duration = Duration::from_millis(750);

/// It starts open, and only a heartbeat closes it: no call is ever spent as a probe.
#[derive(Default)]
pub(super) struct Breaker {
    closed: AtomicBool,
    /// Lets a success skip the lock while there is no streak of failures.
    failing: AtomicBool,
    streak: Mutex<Option<Streak>>,
    /// Wakes the heartbeat.
    pub(super) opened: Notify,
}

struct Streak {
    since: MonoTime,
    failures: u32,
}

impl Breaker {
    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    /// Whether the latest operation has failed.
    pub(super) fn is_failing(&self) -> bool {
        self.failing.load(Ordering::Acquire)
    }

    pub(super) fn close(&self) {
        self.succeeded();
        self.closed.store(true, Ordering::Release);
    }

    pub(super) fn open(&self) {
        if self.closed.swap(false, Ordering::AcqRel) {
            self.opened.notify_one();
        }
    }

    pub(super) fn succeeded(&self) {
        if self.is_failing() {
            let mut streak = self.streak.lock();
            *streak = None;
            self.failing.store(false, Ordering::Release);
        }
    }

    /// An operation has failed `now`, after waiting for `waited`.
    pub(super) fn failed(&self, now: MonoTime, waited: Duration) {
        let mut streak = self.streak.lock();
        self.failing.store(true, Ordering::Release);
        let streak = streak.get_or_insert(Streak {
            since: now.window_start(waited),
            failures: 0,
        });
        streak.failures = streak.failures.saturating_add(1);
        if streak.failures >= FAILURES && now.since(streak.since) >= SILENCE {
            self.open();
        }
    }
}
