//! The Prometheus text format.

use prometheus::TextEncoder;
use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType,
};

use super::catalogue;
use super::family::{Family, Reading, Series, float};
use crate::telemetry::health::Health;
use crate::telemetry::latency::Latency;
use crate::telemetry::stats::Stats;

pub(crate) fn prometheus_text(stats: &Stats, health: &Health) -> String {
    let families = catalogue::families(stats, health);
    let families: Vec<_> = families.iter().filter_map(family).collect();
    // It refuses only a family without a name or without series.
    let text = TextEncoder::new().encode_to_string(&families);
    text.unwrap_or_default()
}

fn family(source: &Family<'_>) -> Option<MetricFamily> {
    let mut family = MetricFamily::default();
    family.set_name(source.name.to_owned());
    family.set_help(source.help.to_owned());
    family.set_field_type(match source.series.first()?.reading {
        Reading::Counter(_) => MetricType::COUNTER,
        Reading::Gauge(_) => MetricType::GAUGE,
        Reading::Histogram(_) => MetricType::HISTOGRAM,
    });
    family.set_metric(source.series.iter().map(metric).collect());
    Some(family)
}

fn metric(series: &Series<'_>) -> Metric {
    let label = |&(name, value): &(&str, &str)| {
        let mut label = LabelPair::default();
        label.set_name(name.to_owned());
        label.set_value(value.to_owned());
        label
    };
    let mut metric = Metric::from_label(series.labels.iter().map(label).collect());
    match series.reading {
        Reading::Counter(count) => {
            let mut counter = Counter::default();
            counter.set_value(float(count));
            metric.set_counter(counter);
        }
        Reading::Gauge(value) => {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        }
        Reading::Histogram(latency) => metric.set_histogram(histogram(latency)),
    }
    metric
}

fn histogram(latency: &Latency) -> Histogram {
    let buckets = latency.buckets().map(|(bound, count)| {
        let mut bucket = Bucket::default();
        bucket.set_upper_bound(bound.as_secs_f64());
        bucket.set_cumulative_count(count);
        bucket
    });
    let mut histogram = Histogram::default();
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(latency.count());
    histogram.set_sample_sum(latency.sum().as_secs_f64());
    histogram
}
