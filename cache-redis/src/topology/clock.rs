//! Estimates Redis's clock between readings.

use std::time::{Duration, Instant};

use cache_core::store::StoreTime;
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct ServerClock(Mutex<Option<Reading>>);

#[derive(Clone, Copy)]
struct Reading {
    time: StoreTime,
    received: Instant,
    round_trip: Duration,
}

impl ServerClock {
    /// Notes the time in a reply that has just come, to a request that was `sent` then.
    pub(crate) fn set(&self, time: StoreTime, sent: Instant) {
        let (received, round_trip) = (Instant::now(), sent.elapsed());
        *self.0.lock() = Some(Reading {
            time,
            received,
            round_trip,
        });
    }

    /// It is never ahead of Redis's clock, and at most [`Self::error`] behind.
    pub(crate) fn now(&self) -> StoreTime {
        self.0
            .lock()
            .map_or_else(StoreTime::default, |it| it.time + it.received.elapsed())
    }

    pub(crate) fn error(&self) -> Duration {
        self.0.lock().map_or(Duration::ZERO, |it| it.round_trip)
    }
}
