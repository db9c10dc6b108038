//! Starts the programs.

use std::fs;
use std::ops::Deref;
use std::process::Command;

use cache_tests::server::{Port, Server, wait_until};
use cache_web_tests::{Answer, Client, Process, Scrape};
use serde_json::json;
use tempfile::TempDir;

pub(crate) const AXUM: &str = env!("CARGO_BIN_EXE_axum-shop-under-test");
pub(crate) const ACTIX: &str = env!("CARGO_BIN_EXE_actix-shop-under-test");

/// A shop that is ready, and a client of its public port.
pub(crate) struct Front {
    client: Client,
    /// A client of the port that has `/metrics` and `/cache`.
    pub(crate) internal: Client,
    pub(crate) process: Process,
    _ports: [Port; 2],
}

/// One of each, on one Redis and one database.
pub(crate) struct Fleet {
    pub(crate) fronts: [Front; 2],
    pub(crate) redis: Server,
    _data: TempDir,
}

impl Fleet {
    pub(crate) fn start() -> Self {
        let (redis, data) = (Server::start(), TempDir::new().unwrap());
        // On a loaded machine, a Redis that is only slow must not count as down.
        let config = include_str!("../../../../examples/shop/cache.toml");
        let patient = config.replace(r#"store_timeout = "250ms""#, r#"store_timeout = "10s""#);
        assert_ne!(patient, config);
        let config = data.path().join("cache.toml");
        fs::write(&config, patient).unwrap();
        let start = |program| {
            let mut command = command(program, &data);
            command
                .env("REDIS_URL", redis.url())
                .env("CACHE_CONFIG", &config);
            Front::start(command)
        };
        Self {
            fronts: [AXUM, ACTIX].map(start),
            redis,
            _data: data,
        }
    }
}

/// Runs `program` with nothing but a database in `data`.
pub(crate) fn command(program: &str, data: &TempDir) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("DATABASE", data.path().join("shop.db"));
    command
}

impl Front {
    pub(crate) fn start(mut command: Command) -> Self {
        let ports = [Port::reserve(), Port::reserve()];
        let [public, internal] = ports.each_ref().map(Port::address);
        command
            .env("PORT", public.port().to_string())
            .env("INTERNAL_PORT", internal.port().to_string());
        // A shop opens its public port last.
        let process = Process::serve(public, |_| command);
        let [client, internal] = [public, internal].map(Client::new);
        wait_until("it is ready", || {
            internal.get("/cache/health").status() == 200
        });
        Self {
            client,
            internal,
            process,
            _ports: ports,
        }
    }

    pub(crate) fn product(&self, id: u32) -> Answer {
        self.get(&format!("/shops/acme/products/{id}"))
    }

    pub(crate) fn cents(&self, id: u32) -> u64 {
        self.product(id).json()["cents"].as_u64().unwrap()
    }

    /// Gives the status.
    pub(crate) fn reprice(&self, token: &str, prices: &[(u32, u64)]) -> u16 {
        let prices = prices
            .iter()
            .map(|(id, cents)| json!({ "id": id, "cents": cents }));
        let body = prices.collect::<serde_json::Value>().to_string();
        let token = format!("Bearer {token}");
        let headers = [
            ("authorization", &*token),
            ("content-type", "application/json"),
        ];
        self.send("PUT", "/shops/acme/prices", &headers, &body)
            .status()
    }

    /// Says whether the view was counted.
    pub(crate) fn view(&self, id: u32) -> bool {
        let answer = self.send("POST", &format!("/shops/acme/products/{id}/views"), &[], "");
        answer.json()["counted"].as_bool().unwrap()
    }

    pub(crate) fn views(&self, id: u32) -> u64 {
        let answer = self.get(&format!("/shops/acme/products/{id}/views"));
        answer.json()["views"].as_u64().unwrap()
    }

    pub(crate) fn scrape(&self) -> Scrape {
        Scrape::parse(self.internal.get("/metrics").text())
    }

    pub(crate) fn wait_for_state(&self, state: &str) {
        wait_until(state, || {
            self.internal.get("/cache/health").json()["state"] == state
        });
    }
}

impl Deref for Front {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
