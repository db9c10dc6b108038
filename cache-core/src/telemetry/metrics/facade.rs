//! The bridge to the `metrics` facade. Each version of that crate has its own recorder, so the series
//! go to both 0.24 and 0.25.
//!
//! A metric handle that is made before a recorder is installed never records anything, so none is kept.

use std::collections::HashMap;

use super::catalogue;
use super::family::{Family, Sample};
use crate::telemetry::health::Health;
use crate::telemetry::stats::Stats;

/// How much of each counter the recorders have been given.
///
/// Counters go as increments, since exporters for StatsD drop a total, and one for OpenTelemetry adds it
/// each time. Recorders are told apart by their address, so one that comes late gets all the past.
#[derive(Default)]
pub(crate) struct Recorded {
    v0_24: HashMap<(usize, metrics_0_24::Key), u64>,
    v0_25: HashMap<(usize, metrics::Key), u64>,
}

/// Gives `$families` to the current recorder of one version of the facade.
macro_rules! record_with {
    ($facade:ident, $families:expr, $recorded:expr) => {
        $facade::with_recorder(|recorder| {
            let address = std::ptr::from_ref(recorder).addr();
            let metadata = $facade::Metadata::new(module_path!(), $facade::Level::INFO, None);
            for_each_sample($families, |name, help, labels, sample| {
                let name = $facade::KeyName::from(name);
                let key = $facade::Key::from_parts(name.clone(), labels);
                match sample {
                    Sample::Counter(total) => {
                        recorder.describe_counter(name, None, help.into());
                        let counter = recorder.register_counter(&key, &metadata);
                        let before = $recorded.insert((address, key), total).unwrap_or(0);
                        counter.increment(total.saturating_sub(before));
                    }
                    Sample::Gauge(value) => {
                        recorder.describe_gauge(name, None, help.into());
                        recorder.register_gauge(&key, &metadata).set(value);
                    }
                }
            });
        })
    };
}

impl Recorded {
    pub(crate) fn record(&mut self, stats: &Stats, health: &Health) {
        let families = catalogue::families(stats, health);
        record_with!(metrics_0_24, &families, self.v0_24);
        record_with!(metrics, &families, self.v0_25);
    }
}

/// Calls `visit` with the name, the help, the labels and the number of each sample.
fn for_each_sample(
    families: &[Family<'_>],
    mut visit: impl FnMut(String, &'static str, &[(&'static str, String)], Sample),
) {
    for family in families {
        for series in &family.series {
            series.for_each_sample(|suffix, labels, sample| {
                let labels = labels.iter().map(|&(name, it)| (name, it.to_owned()));
                let name = format!("{}{suffix}", family.name);
                visit(name, family.help, &labels.collect::<Vec<_>>(), sample);
            });
        }
    }
}
