//! A limit on loads per second, which holds over every second and not just on average.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::runtime::{Clock, MonoTime};

const WINDOW: Duration = Duration::from_secs(1);

/// When the latest loads began. Callers queue on its lock, so one that gives up leaves no trace.
#[derive(Default)]
pub(crate) struct Rate(Mutex<VecDeque<MonoTime>>);

impl Rate {
    /// Returns when a load may begin under `limit`, and counts it.
    pub(crate) async fn admit(&self, limit: u64, clock: &Clock) {
        let mut starts = self.0.lock().await;
        while let Some(pause) = begin_or_pause(&mut starts, limit, clock.mono_time()) {
            sleep(pause).await;
        }
    }

    /// Counts a load if it may begin at once, and says whether it may.
    pub(crate) fn try_admit(&self, limit: u64, clock: &Clock) -> bool {
        let starts = self.0.try_lock();
        starts.is_ok_and(|mut it| begin_or_pause(&mut it, limit, clock.mono_time()).is_none())
    }
}

/// Counts a load that begins `now`, or else tells how long to wait before asking again.
fn begin_or_pause(starts: &mut VecDeque<MonoTime>, limit: u64, now: MonoTime) -> Option<Duration> {
    while starts.front().is_some_and(|&it| it + WINDOW <= now) {
        starts.pop_front();
    }
    let oldest = starts.front().filter(|_| starts.len() as u64 >= limit);
    let pause = oldest.map(|&oldest| (oldest + WINDOW).since(now));
    if pause.is_none() {
        starts.push_back(now);
    }
    pause
}
