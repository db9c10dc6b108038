//! Prometheus, its tool, and its text.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use cache_tests::server::{Port, wait_until};
use serde_json::{Value, json};

use crate::{Client, Process};

/// Runs `promtool`, which must find no fault.
pub fn promtool(arguments: &[&str], input: &str) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    file.rewind().unwrap();
    let output = Command::new("promtool")
        .args(arguments)
        .stdin(file)
        .output();
    let output = output.expect("promtool runs; scripts/test installs it");
    let said = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&said)
    );
}

/// The samples of one scrape, by their name and labels as written.
#[derive(Debug, PartialEq)]
pub struct Scrape(pub BTreeMap<String, f64>);

impl Scrape {
    /// Reads Prometheus text.
    #[must_use]
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        let samples = lines.filter_map(|line| line.rsplit_once(' '));
        let sample = |(series, value): (&str, &str)| (series.to_owned(), value.parse().unwrap());
        Self(samples.map(sample).collect())
    }

    /// The sum of the series whose text begins with `prefix`, of which there must be one.
    #[must_use]
    #[expect(clippy::cast_possible_truncation, reason = "counts are whole")]
    pub fn count(&self, prefix: &str) -> i64 {
        let series = self.0.iter().filter(|(it, _)| it.starts_with(prefix));
        let sum = series.map(|(_, &value)| value).reduce(|a, b| a + b);
        sum.unwrap_or_else(|| panic!("no {prefix} in {self:#?}")) as i64
    }
}

/// A Prometheus server.
#[derive(Debug)]
pub struct Prometheus {
    client: Client,
    _process: Process,
    _port: Port,
}

impl Prometheus {
    /// Starts one that scrapes `targets` and evaluates `rules`, each once a second.
    #[must_use]
    pub fn scraping(targets: &[&Client], rules: &Path) -> Self {
        let port = Port::reserve();
        let targets: Vec<_> = targets.iter().map(|it| it.address()).collect();
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [rules],
            "scrape_configs": [{ "job_name": "shop", "static_configs": [{ "targets": targets }] }],
        });
        let process = Process::serve(port.address(), |folder| {
            fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
            let mut command = Command::new("prometheus");
            command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
            command.arg(format!("--web.listen-address={}", port.address()));
            command
        });
        let client = Client::new(port.address());
        wait_until("it is ready", || client.get("/-/ready").status() == 200);
        Self {
            client,
            _process: process,
            _port: port,
        }
    }

    /// The values that a valid `query` has now.
    #[must_use]
    pub fn query(&self, query: &str) -> Vec<f64> {
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", query)
            .finish();
        let data = self.api(&format!("query?{form}"));
        let value = |it: &Value| it["value"][1].as_str().unwrap().parse().unwrap();
        data["result"]
            .as_array()
            .unwrap()
            .iter()
            .map(value)
            .collect()
    }

    /// The data at a path of its API.
    #[must_use]
    pub fn api(&self, path: &str) -> Value {
        let mut answer = self.client.get(&format!("/api/v1/{path}")).json();
        assert_eq!(answer["status"], "success", "{path}: {answer}");
        answer["data"].take()
    }
}
