//! A blocking HTTP client.

use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use actix_web::http::header::HttpDate;
use ureq::Agent;
use ureq::http::{Request, Response};

/// Talks to one server on loopback.
#[derive(Clone, Debug)]
pub struct Client {
    agent: Agent,
    address: SocketAddr,
}

/// A response, read to its end.
#[derive(Debug)]
pub struct Answer(Response<String>);

impl Client {
    /// A client of the server at `address`.
    #[must_use]
    pub fn new(address: SocketAddr) -> Self {
        let config = Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            // A server may close an idle connection just as it is reused.
            .max_idle_age(Duration::from_secs(1))
            .timeout_global(Some(Duration::from_secs(60)));
        let agent = config.build().into();
        Self { agent, address }
    }

    /// Where the server listens.
    #[must_use]
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL of `path`.
    #[must_use]
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// A plain `GET`.
    #[must_use]
    pub fn get(&self, path: &str) -> Answer {
        self.get_with(path, &[])
    }

    /// A `GET` with headers.
    #[must_use]
    pub fn get_with(&self, path: &str, headers: &[(&str, &str)]) -> Answer {
        self.send("GET", path, headers, "")
    }

    /// Any request.
    #[must_use]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let mut request = Request::builder().method(method).uri(self.url(path));
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let response = if body.is_empty() && matches!(method, "GET" | "HEAD") {
            self.agent.run(request.body(()).unwrap())
        } else {
            // A server that answers before the body has arrived closes the connection unannounced.
            let request = request.header("connection", "close");
            self.agent.run(request.body(body).unwrap())
        };
        let response = response.unwrap_or_else(|error| panic!("{method} {path}: {error}"));
        Answer(response.map(|mut body| body.read_to_string().unwrap()))
    }
}

impl Answer {
    /// The status code.
    #[must_use]
    pub fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    /// A header, or `""` if there is none.
    #[must_use]
    pub fn header(&self, name: &str) -> &str {
        let value = self.0.headers().get(name);
        value.map_or("", |value| value.to_str().unwrap())
    }

    /// A header that holds a date.
    #[must_use]
    pub fn time(&self, name: &str) -> SystemTime {
        let date: HttpDate = self.header(name).parse().expect("a date");
        date.into()
    }

    /// The seconds for which a browser takes it for fresh, its age included (RFC 9111, 4.2.1).
    #[must_use]
    pub fn lifetime(&self) -> u64 {
        let mut directives = self.header("cache-control").split(", ");
        if let Some(seconds) = directives.find_map(|it| it.strip_prefix("max-age=")) {
            return seconds.parse().unwrap();
        }
        let lifetime = self.time("expires").duration_since(self.time("date"));
        lifetime.unwrap_or_default().as_secs()
    }

    /// The body.
    #[must_use]
    pub fn text(&self) -> &str {
        self.0.body()
    }

    /// The body, which must be JSON.
    #[must_use]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(self.text()).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
