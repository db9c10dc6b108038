//! A metric as the exporters take it.

use crate::telemetry::latency::Latency;

/// The series of one name. They all have the same kind of reading.
pub(super) struct Family<'a> {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) series: Vec<Series<'a>>,
}

pub(super) struct Series<'a> {
    pub(super) labels: Vec<(&'static str, &'a str)>,
    pub(super) reading: Reading<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Reading<'a> {
    Counter(u64),
    Gauge(f64),
    Histogram(&'a Latency),
}

#[expect(clippy::cast_precision_loss, reason = "exact up to 2^53")]
pub(super) fn float(count: u64) -> f64 {
    count as f64
}
