//! Notices a half-open connection or a frozen server.
//!
//! fred's own detection counts from the latest write, so steady traffic hides a dead peer from it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture};

use crate::tasks::TICK;

/// After this many ticks without an expected reply, a ping is sent. The reply may have come unseen,
/// because its caller dropped the call.
const TICKS_TO_PING: u32 = 2;
/// After this many the peer counts as dead.
const TICKS_TO_GIVE_UP: u32 = 11;

/// Counts the ticks for which a reply is expected and nothing arrives.
#[derive(Default)]
pub(super) struct Keepalive {
    /// How many replies are expected, counting from the latest ping.
    expected: AtomicUsize,
    /// Whether anything has arrived since the last tick.
    heard: AtomicBool,
    /// A subscribed connection takes no commands, so it is never pinged.
    subscribed: AtomicBool,
}

impl Keepalive {
    pub(super) fn expect_reply(&self) {
        self.expected.fetch_add(1, Relaxed);
    }

    pub(super) fn on_reply(&self) {
        self.heard.store(true, Relaxed);
        let _ = (self.expected).fetch_update(Relaxed, Relaxed, |expected| expected.checked_sub(1));
    }

    /// Also marks the connection as subscribed. From then on only a message shows that it is alive.
    pub(super) fn on_message(&self) {
        self.subscribed.store(true, Relaxed);
        self.heard.store(true, Relaxed);
        self.expected.store(0, Relaxed);
    }

    /// Returns once an expected reply has been missing for too long.
    pub(super) async fn timed_out<P: Future>(&self, ping: impl Fn() -> P) {
        let mut answer = Box::pin(Fuse::terminated());
        let mut silent = 0;
        while silent < TICKS_TO_GIVE_UP {
            tokio::select! {
                _ = &mut answer => self.heard.store(true, Relaxed),
                () = tokio::time::sleep(TICK) => {}
            }
            if self.heard.swap(false, Relaxed) {
                silent = 0;
            } else if self.expected.load(Relaxed) > 0 || !answer.is_terminated() {
                silent += 1;
            }
            if silent >= TICKS_TO_PING && answer.is_terminated() && !self.subscribed.load(Relaxed) {
                self.expected.store(0, Relaxed);
                answer.set(ping().fuse());
            }
        }
    }
}
