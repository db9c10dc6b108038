//! A limit on loads per second, which holds over every second and not just on average.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::Tick;

const WINDOW: Duration = Duration::from_secs(1);

/// When the latest loads began, or are to begin.
#[derive(Default)]
pub(crate) struct Rate(Mutex<VecDeque<Tick>>);

impl Rate {
    /// Books the earliest start that keeps to `limit`, unless that is after both `now` and `latest`.
    pub(crate) fn book(&self, limit: u64, now: Tick, latest: Tick) -> Option<Tick> {
        let mut starts = self.0.lock();
        while starts.len() as u64 > limit || starts.front().is_some_and(|&it| it + WINDOW <= now) {
            starts.pop_front();
        }
        let start = match starts.front() {
            Some(&oldest) if starts.len() as u64 == limit => oldest + WINDOW,
            _ => now,
        };
        (start <= latest.max(now)).then(|| {
            starts.push_back(start);
            start
        })
    }
}
