//! Estimates Redis's clock between readings.

use std::time::{Duration, Instant};

use cache_core::Clock;
use cache_core::store::StoreTime;
use parking_lot::Mutex;

use crate::connection::Reply;
use crate::format::from_micros;

#[derive(Default)]
pub(crate) struct ServerClock {
    latest: Mutex<Option<Reading>>,
    /// Unlike an `Instant`, it counts a suspend.
    own: Clock,
}

#[derive(Clone, Copy)]
struct Reading {
    time: StoreTime,
    /// On the `own` clock.
    received: Duration,
    round_trip: Duration,
}

impl ServerClock {
    /// Notes the time in a reply that has just come, to a request that was `sent` then.
    pub(crate) fn set(&self, time: StoreTime, sent: Instant) {
        let (received, round_trip) = (self.own.elapsed(), sent.elapsed());
        *self.latest.lock() = Some(Reading {
            time,
            received,
            round_trip,
        });
    }

    /// It is never ahead of Redis's clock, and at most [`Self::error`] behind.
    pub(crate) fn now(&self) -> StoreTime {
        let now = |it: Reading| it.time + self.own.elapsed().saturating_sub(it.received);
        self.latest.lock().map_or_else(StoreTime::default, now)
    }

    pub(crate) fn error(&self) -> Duration {
        self.latest
            .lock()
            .map_or(Duration::ZERO, |it| it.round_trip)
    }
}

/// The reply to TIME.
pub(crate) fn parse_time(reply: &Reply) -> Option<StoreTime> {
    let part = |index: usize| reply.items()?.get(index)?.text()?.parse::<u64>().ok();
    Some(from_micros(
        part(0)?.checked_mul(1_000_000)?.checked_add(part(1)?)?,
    ))
}
