//! How long things took, as a histogram.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::Serialize;

use crate::runtime::nanos;

/// The buckets' upper bounds in microseconds, from a round trip on loopback to a very slow load.
const BOUNDS: [u64; 16] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000,
];

/// A histogram of durations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Latency {
    count: u64,
    sum: Duration,
    buckets: Vec<Bucket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
struct Bucket {
    up_to: Duration,
    count: u64,
}

impl Latency {
    /// How many durations were measured.
    #[must_use]
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their total.
    #[must_use]
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// Rising bounds, each with the number of durations that did not exceed it.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.buckets.iter().map(|it| (it.up_to, it.count))
    }
}

#[derive(Default)]
pub(crate) struct Histogram {
    /// One for each bound, and a last one for durations above every bound.
    counts: [AtomicU64; BOUNDS.len() + 1],
    /// In nanoseconds, a thousand concurrent loads would overflow this within a year.
    sum_micros: AtomicU64,
}

impl Histogram {
    pub(crate) fn record(&self, took: Duration) {
        let micros = nanos(took).div_ceil(1000);
        let bucket = BOUNDS.partition_point(|&bound| bound < micros);
        self.counts[bucket].fetch_add(1, Ordering::Relaxed);
        self.sum_micros.fetch_add(micros, Ordering::Relaxed);
    }

    pub(super) fn snapshot(&self) -> Latency {
        let mut counts = self.counts.iter().map(|it| it.load(Ordering::Relaxed));
        let mut count = 0;
        let bucket = |(bound, more)| {
            count += more;
            let up_to = Duration::from_micros(bound);
            Bucket { up_to, count }
        };
        let buckets = BOUNDS.into_iter().zip(&mut counts).map(bucket).collect();
        Latency {
            count: count + counts.sum::<u64>(),
            sum: Duration::from_micros(self.sum_micros.load(Ordering::Relaxed)),
            buckets,
        }
    }
}
