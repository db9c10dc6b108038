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
        loop {
            let now = clock.mono_time();
            while starts.front().is_some_and(|&it| it + WINDOW <= now) {
                starts.pop_front();
            }
            match starts.front().filter(|_| starts.len() as u64 >= limit) {
                Some(&oldest) => sleep((oldest + WINDOW).since(now)).await,
                None => return starts.push_back(now),
            }
        }
    }
}
