//! The bridge to the `metrics` facade.
//!
//! A metric handle that is made before a recorder is installed never records anything. So no
//! handle is kept, and counters are reported as totals, which even a late recorder gets in full.

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use super::catalogue;
use super::family::Sample;
use crate::telemetry::health::Health;
use crate::telemetry::stats::Stats;

pub(crate) fn record(stats: &Stats, health: &Health) {
    for family in catalogue::families(stats, health) {
        for series in &family.series {
            series.for_each_sample(|suffix, labels, sample| {
                let name = format!("{}{suffix}", family.name);
                let label =
                    |&(name, value): &(&'static str, &str)| Label::new(name, value.to_owned());
                let labels: Vec<_> = labels.iter().map(label).collect();
                match sample {
                    Sample::Counter(total) => {
                        describe_counter!(name.clone(), family.help);
                        counter!(name, labels).absolute(total);
                    }
                    Sample::Gauge(value) => {
                        describe_gauge!(name.clone(), family.help);
                        gauge!(name, labels).set(value);
                    }
                }
            });
        }
    }
}
