//! A cached read as an HTTP response.

mod cache_control;
mod conditions;
mod json;

use std::time::Duration;

use bytes::Bytes;
use cache_core::{ReadInfo, with_info};
use headers::{Date, ETag, HeaderMapExt, Vary};
use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use serde::Serialize;

pub use conditions::Conditions;

use self::cache_control::{DownstreamPolicy, Reuse};
use self::conditions::Evaluation;
use crate::reply::Reply;

/// What a cached function gave, with its age and freshness, on its way to becoming a response.
///
/// Browsers and proxies may keep the response for as long as the entry stays fresh, and no longer.
/// It is `private` unless [`public`](Self::public) says otherwise, and a browser does not reuse a
/// private response for its next user.
///
/// ```
/// use cache_core::cacheable;
/// use cache_web::{Cached, Conditions, Reply};
///
/// #[cacheable(cache = "rates", ttl = "5m")]
/// async fn rate(currency: &str) -> f64 {
///     1.25
/// }
///
/// async fn handler(conditions: Conditions) -> Reply {
///     Cached::read(rate("GBP")).await.public().json(&conditions)
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Cached<T> {
    value: T,
    metadata: Metadata,
}

/// Everything that decides a response's status and headers, other than its body.
#[derive(Clone, Debug)]
struct Metadata {
    info: Option<ReadInfo>,
    policy: DownstreamPolicy,
    vary: Vec<HeaderName>,
    status: StatusCode,
}

impl<T> Cached<T> {
    /// Awaits a call of a cached function. If `read` makes several, the strictest sets the headers.
    /// If it makes none, or one of the values is not in the cache, the response is `no-store`.
    pub async fn read(read: impl Future<Output = T>) -> Self {
        let (value, info) = with_info(read).await;
        let metadata = Metadata {
            info,
            policy: DownstreamPolicy::default(),
            vary: Vec::new(),
            status: StatusCode::OK,
        };
        Self { value, metadata }
    }

    /// [`read`](Self::read) for a function that can fail.
    ///
    /// # Errors
    ///
    /// If `read` fails.
    pub async fn try_read<E>(read: impl Future<Output = Result<T, E>>) -> Result<Self, E> {
        let Cached { value, metadata } = Cached::read(read).await;
        value.map(|value| Self { value, metadata })
    }

    /// The value.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// Changes the value, as into a view of it. The headers still describe the entry, so the result
    /// should depend on nothing else that changes.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Cached<U> {
        Cached {
            value: change(self.value),
            metadata: self.metadata,
        }
    }

    /// Lets shared caches serve the response to anyone, even if the request had credentials. Its
    /// lifetime is then sent as `Expires` and not as `max-age`, which would start anew behind nginx.
    pub fn public(mut self) -> Self {
        self.metadata.policy.public = true;
        self
    }

    /// Keeps the response fresh downstream for at most `limit` from now. No eviction reaches a
    /// browser or a proxy, so this bounds how long they show an old value, but for the cache's
    /// stale windows, which come on top.
    pub fn max_age(mut self, limit: Duration) -> Self {
        self.metadata.policy.max_age = Some(limit);
        self
    }

    /// Gives shared caches a limit of their own (`s-maxage`), and makes the response
    /// [`public`](Self::public).
    pub fn shared_max_age(mut self, limit: Duration) -> Self {
        self.metadata.policy.shared_max_age = Some(limit);
        self.public()
    }

    /// Makes clients ask before each reuse. An unchanged value then costs a 304.
    pub fn no_cache(mut self) -> Self {
        self.metadata.policy.reuse = self.metadata.policy.reuse.min(Reuse::NoCache);
        self
    }

    /// Forbids browsers and proxies to keep the response.
    pub fn no_store(mut self) -> Self {
        self.metadata.policy.reuse = Reuse::NoStore;
        self
    }

    /// Names a request header that the cache key was made from.
    pub fn vary(mut self, header: HeaderName) -> Self {
        self.metadata.vary.push(header);
        self
    }

    /// Sets the status, such as 404 for a negative entry. Only a 2xx can become a 304.
    pub fn status(mut self, status: StatusCode) -> Self {
        self.metadata.status = status;
        self
    }

    /// The response, with the value as JSON. A `HashMap` or a `HashSet` is sorted, so that it gives the
    /// same bytes and `ETag` on every instance. Everything else keeps its order.
    pub fn json(self, conditions: &Conditions) -> Reply
    where
        T: Serialize,
    {
        let content_type = HeaderValue::from_static("application/json");
        match serde_json::to_vec(&json::Stable(&self.value)) {
            Ok(body) => self.metadata.reply(content_type, body.into(), conditions),
            Err(error) => Reply::unserializable(&error),
        }
    }

    /// The response, with the value as its body.
    pub fn body(self, content_type: HeaderValue, conditions: &Conditions) -> Reply
    where
        T: Into<Bytes>,
    {
        self.metadata
            .reply(content_type, self.value.into(), conditions)
    }
}

impl<T> Cached<Option<T>> {
    /// `None` if the function found nothing.
    #[must_use]
    pub fn transpose(self) -> Option<Cached<T>> {
        let Self { value, metadata } = self;
        value.map(|value| Cached { value, metadata })
    }
}

impl Metadata {
    fn reply(mut self, content_type: HeaderValue, body: Bytes, conditions: &Conditions) -> Reply {
        let etag = etag(&content_type, &body);
        let mut response = Response::new(Bytes::new());
        match conditions.evaluate(self.status, &etag) {
            Evaluation::Send => {
                *response.status_mut() = self.status;
                *response.body_mut() = body;
                response.headers_mut().insert(CONTENT_TYPE, content_type);
            }
            Evaluation::NotModified => *response.status_mut() = StatusCode::NOT_MODIFIED,
            Evaluation::PreconditionFailed => {
                let reason = "the resource does not meet the request's precondition";
                return Reply::error(StatusCode::PRECONDITION_FAILED, reason);
            }
        }
        if !conditions.is_read() {
            self.policy.reuse = Reuse::NoStore;
        }
        if !self.policy.public {
            // Also without credentials: what a visitor was shown must not be reused once they sign in.
            self.vary.extend([AUTHORIZATION, COOKIE]);
            if conditions.has_browser_credentials() {
                self.policy.reuse = self.policy.reuse.min(Reuse::NoCache);
            }
        }
        let headers = response.headers_mut();
        let date = self.policy.date(self.info.as_ref());
        self.policy.write_headers(self.info.as_ref(), date, headers);
        headers.typed_insert(etag);
        headers.typed_insert(Date::from(date));
        if !self.vary.is_empty() {
            headers.typed_insert(Vary::from_iter(self.vary));
        }
        Reply(response)
    }
}

fn etag(content_type: &HeaderValue, body: &[u8]) -> ETag {
    let mut hasher = blake3::Hasher::new();
    let hash = hasher
        .update(content_type.as_bytes())
        .update(b"\n")
        .update(body);
    let quoted = format!("\"{}\"", &hash.finalize().to_hex()[..32]);
    quoted.parse().expect("hex digits in quotes are a tag")
}
