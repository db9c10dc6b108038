//! Runs the named suites, or all of them.

mod build;
mod chart;
mod fleet;
mod l1;
mod l2;
mod mixed;
mod nested;
mod scale;
mod service;
mod trace;
mod warm_up;
mod writes;

use cache_benches::bench::Bench;
use cache_benches::race::Outcome;

const OURS: &str = "cache-core";

/// A suite gives the outcomes that belong in the chart.
type Suite = fn(&Bench) -> Vec<Outcome>;

const SUITES: [(&str, Suite); 11] = [
    ("mixed", mixed::run),
    ("l1", l1::run),
    ("l2", l2::run),
    ("nested", nested::run),
    ("writes", writes::run),
    ("fleet", fleet::run),
    ("scale", scale::run),
    ("warm-up", warm_up::run),
    ("trace", trace::run),
    ("service", service::run),
    ("build", build::run),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let bench = Bench::start();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|it| it == name);
    let mut charted = Vec::new();
    for (name, suite) in SUITES {
        if is_wanted(name) {
            bench.flush();
            charted.extend(suite(&bench));
        }
    }
    if is_wanted("l1") && is_wanted("l2") {
        chart::draw(&charted).expect("a chart");
    }
}
