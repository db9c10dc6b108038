//! Estimates Redis's clock between heartbeats.

use std::time::Instant;

use cache_core::store::StoreTime;
use parking_lot::Mutex;

/// Redis's time in the latest heartbeat reply, and when that arrived.
#[derive(Default)]
pub(super) struct ServerClock(Mutex<Option<(StoreTime, Instant)>>);

impl ServerClock {
    pub(super) fn set(&self, time: StoreTime) {
        *self.0.lock() = Some((time, Instant::now()));
    }

    pub(super) fn now(&self) -> StoreTime {
        let reading = *self.0.lock();
        reading.map_or_else(StoreTime::default, |(time, at)| time + at.elapsed())
    }
}
