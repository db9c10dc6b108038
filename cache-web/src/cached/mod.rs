//! A cached read as an HTTP response.

mod conditions;
mod freshness;
mod json;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use cache_core::{ReadInfo, with_info};
use headers::{Date, ETag, HeaderMapExt, LastModified, Vary};
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use serde::Serialize;

pub use conditions::Conditions;

use self::conditions::Verdict;
use self::freshness::{Reuse, Terms};
use crate::reply::Reply;

/// What a cached function gave, with its age and freshness, on its way to becoming a response.
///
/// Browsers and proxies may keep the response for as long as the entry stays fresh, and no longer.
/// It is `private` unless [`public`](Self::public) says otherwise.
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
    head: Head,
}

#[derive(Clone, Debug)]
struct Head {
    info: Option<ReadInfo>,
    terms: Terms,
    vary: Vec<HeaderName>,
    status: StatusCode,
}

impl<T> Cached<T> {
    /// Awaits a call of a cached function. If `read` makes several, the last one sets the headers.
    /// If it makes none, or the value is not in the cache, the response is `no-store`.
    pub async fn read(read: impl Future<Output = T>) -> Self {
        let (value, info) = with_info(read).await;
        let head = Head {
            info,
            terms: Terms::default(),
            vary: Vec::new(),
            status: StatusCode::OK,
        };
        Self { value, head }
    }

    /// [`read`](Self::read) for a function that can fail.
    ///
    /// # Errors
    ///
    /// Those of `read`.
    pub async fn try_read<E>(read: impl Future<Output = Result<T, E>>) -> Result<Self, E> {
        let Cached { value, head } = Cached::read(read).await;
        value.map(|value| Self { value, head })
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
            head: self.head,
        }
    }

    /// Lets shared caches serve the response to anyone, even if the request had credentials.
    pub fn public(mut self) -> Self {
        self.head.terms.public = true;
        self
    }

    /// Keeps the response fresh downstream for at most `limit` from now. No eviction reaches a
    /// browser or a proxy, so this bounds how long they show an old value, but for the cache's
    /// stale windows, which come on top.
    pub fn max_age(mut self, limit: Duration) -> Self {
        self.head.terms.limit = Some(limit);
        self
    }

    /// Gives shared caches a limit of their own (`s-maxage`), and makes the response
    /// [`public`](Self::public).
    pub fn shared_max_age(mut self, limit: Duration) -> Self {
        self.head.terms.shared_limit = Some(limit);
        self.public()
    }

    /// Makes clients ask before each reuse. An unchanged value then costs a 304.
    pub fn no_cache(mut self) -> Self {
        self.head.terms.reuse = self.head.terms.reuse.min(Reuse::AfterAsking);
        self
    }

    /// Forbids browsers and proxies to keep the response.
    pub fn no_store(mut self) -> Self {
        self.head.terms.reuse = Reuse::Never;
        self
    }

    /// Names a request header that the cache key was made from.
    pub fn vary(mut self, header: HeaderName) -> Self {
        self.head.vary.push(header);
        self
    }

    /// Sets the status, such as 404 for a negative entry. Only a 2xx can become a 304.
    pub fn status(mut self, status: StatusCode) -> Self {
        self.head.status = status;
        self
    }

    /// The response, with the value as JSON. The members of each object are sorted, so a `HashMap`
    /// gives the same bytes and `ETag` on every instance. Arrays keep their order: use a `BTreeSet`
    /// rather than a `HashSet`.
    pub fn json(self, conditions: &Conditions) -> Reply
    where
        T: Serialize,
    {
        let kind = HeaderValue::from_static("application/json");
        match json::sorted(&self.value) {
            Ok(body) => self.head.reply(kind, body.into(), conditions),
            Err(error) => Reply::unserializable(&error),
        }
    }

    /// The response, with the value as its body.
    pub fn body(self, content_type: HeaderValue, conditions: &Conditions) -> Reply
    where
        T: Into<Bytes>,
    {
        self.head.reply(content_type, self.value.into(), conditions)
    }
}

impl<T> Cached<Option<T>> {
    /// `None` if the function found nothing.
    #[must_use]
    pub fn transpose(self) -> Option<Cached<T>> {
        let Self { value, head } = self;
        value.map(|value| Cached { value, head })
    }
}

impl Head {
    fn reply(mut self, kind: HeaderValue, body: Bytes, conditions: &Conditions) -> Reply {
        let etag = etag(&kind, &body);
        let modified = self.info.map(|info| info.loaded_at());
        let mut response = Response::new(Bytes::new());
        match conditions.judge(self.status, &etag, modified) {
            Verdict::Send => {
                *response.status_mut() = self.status;
                *response.body_mut() = body;
                response.headers_mut().insert(CONTENT_TYPE, kind);
            }
            Verdict::NotModified => *response.status_mut() = StatusCode::NOT_MODIFIED,
            Verdict::Failed => {
                let reason = "the resource does not meet the request's precondition";
                return Reply::refusal(StatusCode::PRECONDITION_FAILED, reason);
            }
        }
        if !conditions.is_read() {
            self.terms.reuse = Reuse::Never;
        }
        let headers = response.headers_mut();
        self.terms.describe(self.info.as_ref(), headers);
        headers.typed_insert(etag);
        if let Some(modified) = modified {
            // It must not be after `Date`, yet the store's clock may be ahead, and a server's behind.
            let now = SystemTime::now().max(UNIX_EPOCH);
            headers.typed_insert(Date::from(now));
            let modified = modified.clamp(UNIX_EPOCH, now);
            headers.typed_insert(LastModified::from(modified));
        }
        if !self.vary.is_empty() {
            headers.typed_insert(Vary::from_iter(self.vary));
        }
        Reply(response)
    }
}

fn etag(kind: &HeaderValue, body: &[u8]) -> ETag {
    let mut hasher = blake3::Hasher::new();
    let hash = hasher.update(kind.as_bytes()).update(b"\n").update(body);
    let quoted = format!("\"{}\"", &hash.finalize().to_hex()[..32]);
    quoted.parse().expect("hex digits in quotes are a tag")
}
