//! Notices a half-open connection or a frozen server.
//!
//! fred's own detection counts from the latest write, so steady traffic hides a dead peer from it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture};

use crate::tasks::TICK;

/// After this many ticks of silence a ping goes out, since nobody sees the reply to a call that
/// was given up.
const TICKS_TO_PING: u32 = 2;
/// After this many the peer counts as dead.
const TICKS_TO_GIVE_UP: u32 = 11;

#[derive(Default)]
pub(super) struct Silence {
    /// How many answers are owed, counting since the latest ping.
    owed: AtomicUsize,
    heard: AtomicBool,
    subscribed: AtomicBool,
}

impl Silence {
    pub(super) fn expect(&self) {
        self.owed.fetch_add(1, Relaxed);
    }

    pub(super) fn hear_reply(&self) {
        self.heard.store(true, Relaxed);
        let _ = (self.owed).fetch_update(Relaxed, Relaxed, |owed| owed.checked_sub(1));
    }

    /// From the first call on, only a message is a sign of life.
    pub(super) fn hear_message(&self) {
        self.subscribed.store(true, Relaxed);
        self.heard.store(true, Relaxed);
        self.owed.store(0, Relaxed);
    }

    /// Returns once the peer has owed an answer for too long.
    pub(super) async fn too_long<P: Future>(&self, ping: impl Fn() -> P) {
        let mut answer = Box::pin(Fuse::terminated());
        let mut silent = 0;
        while silent < TICKS_TO_GIVE_UP {
            tokio::select! {
                _ = &mut answer => self.heard.store(true, Relaxed),
                () = tokio::time::sleep(TICK) => {}
            }
            if self.heard.swap(false, Relaxed) {
                silent = 0;
            } else if self.owed.load(Relaxed) > 0 || !answer.is_terminated() {
                silent += 1;
            }
            if silent >= TICKS_TO_PING && answer.is_terminated() && !self.subscribed.load(Relaxed) {
                self.owed.store(0, Relaxed);
                answer.set(ping().fuse());
            }
        }
    }
}
