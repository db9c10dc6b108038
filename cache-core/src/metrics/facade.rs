//! The bridge to the `metrics` facade.
//!
//! A handle that is made before a recorder is installed stays dead. So the bridge keeps none, and
//! reports totals rather than increments: a recorder that comes late still learns everything.

use std::time::Duration;

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use super::{Family, Reading, Series, catalogue};
use crate::health::State;
use crate::manager::CacheManager;

impl CacheManager {
    /// Gives this instance's totals to the current recorder of the `metrics` crate. Call it before
    /// each export, or leave it to [`record_metrics_every`](Self::record_metrics_every).
    ///
    /// The facade cannot take a histogram that is already counted, so each comes as its parts:
    /// `_bucket` and `_count` counters and a `_sum` gauge.
    pub fn record_metrics(&self) {
        let stats = self.stats();
        for family in catalogue::families(&stats, &self.health()) {
            for series in &family.series {
                record(&family, series);
            }
        }
    }

    /// Calls [`record_metrics`](Self::record_metrics) at once and after each `period`, which is at
    /// least 10 ms. Spawn it. It holds a clone of the manager, and ends after
    /// [`shutdown`](Self::shutdown).
    pub fn record_metrics_every(&self, period: Duration) -> impl Future<Output = ()> + use<> {
        let caches = self.clone();
        async move {
            loop {
                let closed = caches.health().state() == State::Closed;
                caches.record_metrics();
                if closed {
                    return;
                }
                tokio::time::sleep(period.max(Duration::from_millis(10))).await;
            }
        }
    }
}

fn record(&Family { name, help, .. }: &Family<'_>, series: &Series<'_>) {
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
