//! The statistics as metrics. Exporters read a snapshot, so a cached call pays nothing for them.

mod catalogue;
#[cfg(feature = "metrics")]
mod facade;
#[cfg(feature = "prometheus")]
mod text;

use crate::stats::Latency;

/// The series of one name. They all have the same kind of reading.
struct Family<'a> {
    name: &'static str,
    help: &'static str,
    series: Vec<Series<'a>>,
}

struct Series<'a> {
    labels: Vec<(&'static str, &'a str)>,
    reading: Reading<'a>,
}

#[derive(Clone, Copy)]
enum Reading<'a> {
    Counter(u64),
    Gauge(f64),
    Histogram(&'a Latency),
}

#[expect(clippy::cast_precision_loss, reason = "exact up to 2^53")]
fn float(count: u64) -> f64 {
    count as f64
}
