//! The bridge to the `metrics` facade.
//!
//! A handle that is made before a recorder is installed stays dead. So the bridge keeps none, and
//! reports totals rather than increments: a recorder that comes late still learns everything.

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use super::catalogue;
use super::family::{Family, Reading, Series};
use crate::telemetry::health::Health;
use crate::telemetry::stats::Stats;

pub(crate) fn record(stats: &Stats, health: &Health) {
    for family in catalogue::families(stats, health) {
        for series in &family.series {
            record_series(&family, series);
        }
    }
}

fn record_series(&Family { name, help, .. }: &Family<'_>, series: &Series<'_>) {
    let labels = |bound: Option<String>| -> Vec<Label> {
        let own = series.labels.iter();
        own.map(|&(name, value)| Label::new(name, value.to_owned()))
            .chain(bound.map(|bound| Label::new("le", bound)))
            .collect()
    };
    let count = |suffix: &str, bound, total| {
        describe_counter!(format!("{name}{suffix}"), help);
        counter!(format!("{name}{suffix}"), labels(bound)).absolute(total);
    };
    let set = |suffix: &str, value: f64| {
        describe_gauge!(format!("{name}{suffix}"), help);
        gauge!(format!("{name}{suffix}"), labels(None)).set(value);
    };
    match series.reading {
        Reading::Counter(total) => count("", None, total),
        Reading::Gauge(value) => set("", value),
        Reading::Histogram(latency) => {
            for (bound, total) in latency.buckets() {
                count("_bucket", Some(bound.as_secs_f64().to_string()), total);
            }
            count("_bucket", Some("+Inf".to_owned()), latency.count());
            count("_count", None, latency.count());
            set("_sum", latency.sum().as_secs_f64());
        }
    }
}
