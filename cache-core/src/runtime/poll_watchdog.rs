//! Tells a future that is slow from one that nobody polls any more.
//!
//! A slow future is polled when it is woken. One that sits in an idle `FuturesUnordered` is not, and
//! whoever waits for its load would wait in vain. So the watchdog wakes the future now and then,
//! and counts the wake-ups that no poll follows.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::task::Context;
use std::time::Duration;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

use super::clock::MonoTime;

/// How often a waiter is to ask [`PollWatchdog::is_abandoned`].
pub(crate) const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Wake-ups are counted and not timed: a starved runtime delays them as much as it delays the poll.
const MAX_IGNORED_WAKES: u32 = 4;

#[derive(Default)]
pub(crate) struct PollWatchdog {
    waker: AtomicWaker,
    in_poll: AtomicBool,
    wakes_since_poll: AtomicU32,
    last_wake: Mutex<MonoTime>,
}

impl PollWatchdog {
    /// Runs `future`, and notes each poll.
    pub(crate) fn watch<F: Future>(
        &self,
        mut future: Pin<&mut F>,
    ) -> impl Future<Output = F::Output> {
        poll_fn(move |task| self.note_poll(task, |task| future.as_mut().poll(task)))
    }

    pub(crate) fn note_poll<T>(
        &self,
        task: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> T,
    ) -> T {
        self.waker.register(task.waker());
        self.in_poll.store(true, Ordering::Relaxed);
        let result = poll(task);
        self.wakes_since_poll.store(0, Ordering::Relaxed);
        self.in_poll.store(false, Ordering::Relaxed);
        result
    }

    /// Wakes the future, and says whether it has ignored that for a second.
    pub(crate) fn is_abandoned(&self, now: MonoTime) -> bool {
        if self.in_poll.load(Ordering::Relaxed) {
            return false;
        }
        let mut last_wake = self.last_wake.lock();
        if now.since(*last_wake) >= CHECK_INTERVAL {
            *last_wake = now;
            self.wakes_since_poll.fetch_add(1, Ordering::Relaxed);
            self.waker.wake();
        }
        self.wakes_since_poll.load(Ordering::Relaxed) > MAX_IGNORED_WAKES
    }
}
