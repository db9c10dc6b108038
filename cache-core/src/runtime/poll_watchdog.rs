//! Tells a future that is slow from one that nobody polls any more.
//!
//! A slow future is polled when it is woken. One that sits in an idle `FuturesUnordered` is not, and
//! whoever waits for it would wait in vain.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

use super::clock::MonoTime;

/// How often to ask.
pub(crate) const NUDGE_INTERVAL: Duration = Duration::from_millis(250);

/// Nudges are counted and not timed: a starved runtime delays them as much as it delays the poll.
const IGNORED_NUDGES: u32 = 4;

#[derive(Default)]
pub(crate) struct PollWatchdog {
    waker: AtomicWaker,
    in_poll: AtomicBool,
    nudges_since_poll: AtomicU32,
    last_nudge: Mutex<MonoTime>,
}

impl PollWatchdog {
    /// Runs `future`, and notes each poll.
    pub(crate) fn watch<F: Future>(
        &self,
        mut future: Pin<&mut F>,
    ) -> impl Future<Output = F::Output> {
        poll_fn(move |context| {
            self.waker.register(context.waker());
            self.in_poll.store(true, Ordering::Relaxed);
            let poll = future.as_mut().poll(context);
            self.nudges_since_poll.store(0, Ordering::Relaxed);
            self.in_poll.store(false, Ordering::Relaxed);
            poll
        })
    }

    /// Wakes the future, and says whether it has ignored that for a second.
    pub(crate) fn is_abandoned(&self, now: MonoTime) -> bool {
        if self.in_poll.load(Ordering::Relaxed) {
            return false;
        }
        let mut last_nudge = self.last_nudge.lock();
        if now.since(*last_nudge) >= NUDGE_INTERVAL {
            *last_nudge = now;
            self.nudges_since_poll.fetch_add(1, Ordering::Relaxed);
            self.waker.wake();
        }
        self.nudges_since_poll.load(Ordering::Relaxed) > IGNORED_NUDGES
    }
}
