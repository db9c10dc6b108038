//! How long things took, as a histogram.

use std::time::Duration;

use serde::Serialize;

use crate::runtime::nanos;

/// The buckets' upper bounds in microseconds, from a round trip on loopback to a very slow load.
const BOUNDS: [u64; 16] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000,
];

/// One for each bound, and a last one for durations above every bound.
pub(super) const BUCKETS: usize = BOUNDS.len() + 1;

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
    pub(super) fn new(counts: [u64; BUCKETS], sum_micros: u64) -> Self {
        let mut count = 0;
        let bucket = |(bound, more)| {
            count += more;
            let up_to = Duration::from_micros(bound);
            Bucket { up_to, count }
        };
        Self {
            buckets: BOUNDS.into_iter().zip(counts).map(bucket).collect(),
            count: counts.iter().sum(),
            sum: Duration::from_micros(sum_micros),
        }
    }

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

/// The bucket of a duration, and its microseconds.
pub(super) fn measure(took: Duration) -> (usize, u64) {
    let micros = nanos(took).div_ceil(1000);
    (BOUNDS.partition_point(|&bound| bound < micros), micros)
}
