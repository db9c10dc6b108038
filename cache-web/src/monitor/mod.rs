//! The endpoints that an operator reads.

mod explain;
mod page;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use cache_core::{CacheManager, Health, Progress, Readiness, Settings, State, Stats, WarmupState};
use futures_util::FutureExt;
use http::header::X_CONTENT_TYPE_OPTIONS;
use http::{HeaderMap, Method, StatusCode};
use serde::Serialize;

pub use explain::Inquiry;

use self::explain::Authorizer;
use crate::reply::Reply;

/// Serves an instance's metrics, health, statistics and inspection page. All are read-only.
///
/// They show the names and settings of the caches to whoever reaches them, so mount them on an
/// internal port or behind the application's own middleware.
#[derive(Clone)]
#[must_use]
pub struct Monitor {
    caches: CacheManager,
    warmups: Vec<Readiness>,
    authorizer: Option<Authorizer>,
}

/// One of a [`Monitor`]'s endpoints, for mounting it by hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Endpoint {
    /// The metrics, as Prometheus text.
    Metrics,
    /// The health, as JSON. It is 503 during a warm-up and after shutdown, and 200 while the store is
    /// down, since cached calls are answered then.
    Health,
    /// The statistics, effective settings and health, as JSON.
    Stats,
    /// Where a key is cached, as JSON. It is a `POST`, which keeps keys out of access logs.
    Explain,
    /// The inspection page.
    Page,
    /// The page's script.
    #[doc(hidden)]
    Script,
    /// The page's style sheet.
    #[doc(hidden)]
    Style,
    /// The page's path with a slash at its end, which redirects to the page.
    #[doc(hidden)]
    PageWithSlash,
}

impl Endpoint {
    /// Every endpoint.
    pub const ALL: &[Self] = &[
        Self::Metrics,
        Self::Health,
        Self::Stats,
        Self::Explain,
        Self::Page,
        Self::Script,
        Self::Style,
        Self::PageWithSlash,
    ];

    /// Its path. The page's links are relative, so all may share a prefix.
    #[must_use]
    pub fn path(self) -> &'static str {
        match self {
            Self::Metrics => "/metrics",
            Self::Health => "/cache/health",
            Self::Stats => "/cache/stats",
            Self::Explain => "/cache/explain",
            Self::Page => "/cache",
            Self::Script => "/cache/page.js",
            Self::Style => "/cache/page.css",
            Self::PageWithSlash => "/cache/",
        }
    }

    /// Its method.
    #[must_use]
    pub fn method(self) -> Method {
        match self {
            Self::Explain => Method::POST,
            _ => Method::GET,
        }
    }
}

/// The JSON of [`Endpoint::Health`].
#[derive(Serialize)]
struct HealthBody {
    ready: bool,
    #[serde(flatten)]
    health: Health,
    warmups: Vec<Progress>,
}

/// The JSON of [`Endpoint::Stats`].
#[derive(Serialize)]
struct StatsBody<'a> {
    #[serde(flatten)]
    stats: &'a Stats,
    settings: BTreeMap<&'a str, Settings>,
    health: HealthBody,
    can_explain: bool,
    /// Made-up keys for each cache, even one that is not in use yet. Empty unless keys can be explained.
    example_keys: BTreeMap<&'a str, Vec<String>>,
    /// `None` without a store that `cachectl` can reach.
    cachectl_namespace: Option<String>,
}

impl Monitor {
    /// A monitor of `caches` that explains no keys.
    pub fn new(caches: &CacheManager) -> Self {
        Self {
            caches: caches.clone(),
            warmups: Vec::new(),
            authorizer: None,
        }
    }

    /// Reports the instance as not ready until this warm-up has ended, in either way.
    pub fn ready_after(mut self, warmup: Readiness) -> Self {
        self.warmups.push(warmup);
        self
    }

    /// Explains a key to each request that `check` allows. An explanation never has the value, but it
    /// shows that the key is cached, and its tags. For a key without an entry, `check` is also asked
    /// about each of its [near keys](CacheManager::near_keys), and only those that it allows are named.
    pub fn explain_if<F>(mut self, check: impl Fn(Inquiry) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.authorizer = Some(Arc::new(move |inquiry| check(inquiry).boxed()));
        self
    }

    /// Answers a request to `endpoint`.
    pub async fn answer(&self, endpoint: Endpoint, headers: HeaderMap, body: &[u8]) -> Reply {
        let reply = match endpoint {
            Endpoint::Metrics => self.metrics(),
            Endpoint::Health => self.health(),
            Endpoint::Stats => self.stats(),
            Endpoint::Explain => {
                explain::answer(&self.caches, self.authorizer.as_ref(), headers, body).await
            }
            Endpoint::Page => page::document(),
            Endpoint::Script => page::script(),
            Endpoint::Style => page::style(),
            Endpoint::PageWithSlash => page::redirect(),
        };
        reply.with_header(X_CONTENT_TYPE_OPTIONS, "nosniff")
    }

    fn metrics(&self) -> Reply {
        let text = self.caches.prometheus_text();
        Reply::no_store(StatusCode::OK, CacheManager::PROMETHEUS_CONTENT_TYPE, text)
    }

    fn health(&self) -> Reply {
        let body = self.health_body();
        let code = if body.ready {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        };
        Reply::json(code, &body)
    }

    fn stats(&self) -> Reply {
        let stats = self.caches.stats();
        let settings = |(name, _)| Some((name, self.caches.settings(name)?));
        let can_explain = self.authorizer.is_some();
        let names = self.caches.cache_names();
        let explained = names.iter().map(String::as_str).filter(|_| can_explain);
        let examples = |name| (name, self.caches.example_keys(name));
        let has_remote_store = self.caches.has_remote_store();
        let body = StatsBody {
            stats: &stats,
            settings: stats.caches().filter_map(settings).collect(),
            health: self.health_body(),
            can_explain,
            example_keys: explained.map(examples).collect(),
            cachectl_namespace: self.caches.namespace().filter(|_| has_remote_store),
        };
        Reply::json(StatusCode::OK, &body)
    }

    fn health_body(&self) -> HealthBody {
        let health = self.caches.health();
        let warmups: Vec<_> = self.warmups.iter().map(Readiness::progress).collect();
        let warm = warmups.iter().all(|it| it.state != WarmupState::Pending);
        HealthBody {
            ready: warm && health.state() != State::Closed,
            health,
            warmups,
        }
    }
}

impl From<&CacheManager> for Monitor {
    fn from(caches: &CacheManager) -> Self {
        Self::new(caches)
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor")
            .field("caches", &self.caches)
            .field("explains", &self.authorizer.is_some())
            .finish_non_exhaustive()
    }
}
