//! Metrics in the form that both exporters read.

use crate::telemetry::latency::Latency;

type Labels<'a> = [(&'static str, &'a str)];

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

/// The number on one line of an export.
#[derive(Clone, Copy)]
pub(super) enum Sample {
    Counter(u64),
    Gauge(f64),
}

impl Series<'_> {
    /// Calls `visit` with the suffix of the name, the labels and the number of each sample. A
    /// histogram has one for each bucket, one for its sum and one for its count. Those are gauges,
    /// since a recorder may append `_total` to the name of a counter.
    pub(super) fn for_each_sample(&self, mut visit: impl FnMut(&str, &Labels<'_>, Sample)) {
        let labels = &self.labels[..];
        match self.reading {
            Reading::Counter(total) => visit("", labels, Sample::Counter(total)),
            Reading::Gauge(value) => visit("", labels, Sample::Gauge(value)),
            Reading::Histogram(latency) => {
                let mut bucket = |bound: &str, total| {
                    let labels = [labels, &[("le", bound)]].concat();
                    visit("_bucket", &labels, Sample::Gauge(float(total)));
                };
                for (bound, total) in latency.buckets() {
                    bucket(&bound.as_secs_f64().to_string(), total);
                }
                bucket("+Inf", latency.count());
                visit("_sum", labels, Sample::Gauge(latency.sum().as_secs_f64()));
                visit("_count", labels, Sample::Gauge(float(latency.count())));
            }
        }
    }
}

#[expect(clippy::cast_precision_loss, reason = "exact up to 2^53")]
pub(super) fn float(count: u64) -> f64 {
    count as f64
}
