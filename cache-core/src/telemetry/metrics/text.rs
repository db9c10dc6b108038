//! The Prometheus text format.

use std::fmt::Write;

use super::catalogue;
use super::family::{Reading, Sample, float};
use crate::telemetry::health::Health;
use crate::telemetry::stats::Stats;

pub(crate) fn prometheus_text(stats: &Stats, health: &Health) -> String {
    let mut out = String::new();
    for family in catalogue::families(stats, health) {
        let (name, help) = (family.name, family.help);
        let kind = match family.series[0].reading {
            Reading::Counter(_) => "counter",
            Reading::Gauge(_) => "gauge",
            Reading::Histogram(_) => "histogram",
        };
        _ = writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}");
        for series in &family.series {
            series.for_each_sample(|suffix, labels, sample| {
                let value = match sample {
                    Sample::Counter(total) => float(total),
                    Sample::Gauge(value) => value,
                };
                _ = writeln!(out, "{name}{suffix}{} {value}", label_set(labels));
            });
        }
    }
    out
}

/// `{name="value",...}`, or nothing if there are no labels.
fn label_set(labels: &[(&str, &str)]) -> String {
    if labels.is_empty() {
        return String::new();
    }
    let pair = |&(name, value): &(&str, &str)| {
        let value = value.replace('\\', r"\\").replace('\n', r"\n");
        format!("{name}=\"{}\"", value.replace('"', "\\\""))
    };
    let pairs: Vec<_> = labels.iter().map(pair).collect();
    format!("{{{}}}", pairs.join(","))
}

#[test]
fn a_label_value_cannot_end_its_quotes_or_its_line() {
    let labels = [("cache", "a\"b\\c\nd"), ("le", "1")];
    assert_eq!(label_set(&labels), r#"{cache="a\"b\\c\nd",le="1"}"#);
}
