//! The dashboard and the alert rules, against a Prometheus that scrapes the shops.

use std::collections::BTreeSet;
use std::path::Path;

use cache_tests::server::wait_until;
use cache_web_tests::{Prometheus, promtool};
use serde_json::Value;

use crate::front::Fleet;

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../monitoring/alerts.yml");

fn watch(fleet: &Fleet) -> Prometheus {
    Prometheus::scraping(
        &fleet.fronts.each_ref().map(|it| &it.internal),
        Path::new(RULES),
    )
}

fn items<'a>(value: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value[name].as_array().into_iter().flatten()
}

#[test]
fn every_query_of_the_dashboard_gives_a_number() {
    let fleet = Fleet::start();
    let prometheus = watch(&fleet);
    let dashboard = include_str!("../../../../monitoring/grafana.json");
    let variables = [
        ("$job", "shop"),
        ("$instance", ".*"),
        ("$cache", ".*"),
        ("$__rate_interval", "1m"),
    ];
    let dashboard = variables
        .iter()
        .fold(dashboard.to_owned(), |text, (name, value)| {
            text.replace(name, value)
        });
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let targets = items(&dashboard, "panels").flat_map(|panel| items(panel, "targets"));
    let queries: Vec<_> = targets.map(|it| it["expr"].as_str().unwrap()).collect();
    assert!(queries.len() > 20);

    let mut page = 0;
    for query in queries {
        wait_until(query, || {
            page += 1;
            for front in &fleet.fronts {
                assert_eq!(
                    front
                        .get(&format!("/shops/acme/shelves/1?page={page}"))
                        .status(),
                    200
                );
            }
            prometheus.query(query).iter().any(|it| it.is_finite())
        });
    }
    for front in &fleet.fronts {
        promtool(&["check", "metrics"], front.internal.get("/metrics").text());
    }
}

#[test]
fn the_rules_name_real_metrics_and_notice_an_outage() {
    let fleet = Fleet::start();
    let prometheus = watch(&fleet);
    wait_until("both are scraped", || prometheus.query("sum(up)") == [2.0]);
    let rules = || prometheus.api("rules")["groups"][0].take();
    wait_until("every rule has been evaluated", || {
        items(&rules(), "rules").all(|rule| rule["health"] == "ok")
    });
    for rule in items(&rules(), "rules") {
        let query = rule["query"].as_str().unwrap();
        let words = query.split(|it: char| !it.is_ascii_lowercase() && it != '_');
        for metric in words.filter(|word| word.starts_with("cache_")) {
            assert!(!prometheus.query(metric).is_empty(), "{metric}");
        }
    }

    fleet.redis.kill();
    assert_eq!(fleet.fronts[0].reprice("acme-clerk", &[(1, 5)]), 204);
    wait_until("the alerts are raised", || {
        let alerts = prometheus.api("alerts");
        let names = items(&alerts, "alerts").filter_map(|it| it["labels"]["alertname"].as_str());
        let expected = BTreeSet::from(["CacheStoreDown", "CacheInvalidationsStuck"]);
        expected.is_subset(&names.collect())
    });
}

#[test]
fn each_alert_fires_for_its_trouble_and_not_otherwise() {
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/shop/alerts.yml");
    promtool(&["test", "rules", cases], "");
}
