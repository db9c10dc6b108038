//! The axum example under `wrk`, with its caches and with `bypass`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use cache_benches::bench::Bench;
use cache_benches::race::{Outcome, Race};

/// `scripts/bench` builds it.
const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/shop/release/axum-shop");
const CONFIG: &str = include_str!("../../../../examples/shop/cache.toml");

struct Shop {
    process: Child,
    address: String,
}

impl Shop {
    fn start(bench: &Bench, folder: &Path, bypass: bool) -> Self {
        let config = folder.join(format!("{bypass}.toml"));
        let text = CONFIG.replace("[defaults]", &format!("[defaults]\nbypass = {bypass}"));
        std::fs::write(&config, text).expect("a config");
        let mut process = Command::new(PROGRAM)
            .env("PORT", "0")
            .env("INTERNAL_PORT", "0")
            .env("REDIS_URL", bench.redis.url())
            .env("CACHE_CONFIG", config)
            .env("DATABASE", folder.join(format!("{bypass}.db")))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect("the example");
        let output = BufReader::new(process.stdout.as_mut().expect("its output"));
        let mut lines = output.lines().map_while(Result::ok);
        let address = lines.find_map(|it| {
            let (address, _) = it.strip_prefix("A product:")?.split_once("/shops/")?;
            Some(address.trim().to_owned())
        });
        Self {
            address: address.expect("its address"),
            process,
        }
    }

    /// Nanoseconds per request.
    fn time(&self, path: &str) -> f64 {
        let url = format!("{}{path}", self.address);
        let wrk = Command::new("wrk")
            .args(["-t1", "-c32", "-d2s", &url])
            .output();
        let report = String::from_utf8(wrk.expect("wrk").stdout).expect("a report");
        assert!(!report.contains("Non-2xx"), "{report}");
        let rate = report
            .lines()
            .find_map(|it| it.strip_prefix("Requests/sec:"));
        1e9 / rate
            .expect("a rate")
            .trim()
            .parse::<f64>()
            .expect("a number")
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub fn run(bench: &Bench) -> Vec<Outcome> {
    let folder = tempfile::tempdir().expect("a folder");
    let [plain, cached] = [true, false].map(|bypass| Shop::start(bench, folder.path(), bypass));
    for path in ["/shops/acme/products/1", "/shops/acme/shelves/1"] {
        Race::new(format!("axum-shop under wrk, {path}"))
            .with("bypass", || plain.time(path))
            .with("cached", || cached.time(path))
            .run();
    }
    Vec::new()
}
