//! Tells an authorized operator where a key is cached.

use std::fmt;
use std::sync::Arc;

use cache_core::CacheManager;
use futures_util::future::BoxFuture;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;

use crate::reply::Reply;

pub(super) type Check = Arc<dyn Fn(Inquiry) -> BoxFuture<'static, bool> + Send + Sync>;

/// A request to explain a key, for [`Monitor::explain_if`](crate::Monitor::explain_if) to judge.
pub struct Inquiry {
    headers: HeaderMap,
    subject: Subject,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Subject {
    cache: String,
    key: String,
}

impl Inquiry {
    /// The request's headers, with its credentials.
    #[must_use]
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The name of the cache, which may not exist.
    #[must_use]
    pub fn cache(&self) -> &str {
        &self.subject.cache
    }

    /// The key as it reads in the store after the cache's name, such as `acme:7`.
    #[must_use]
    pub fn key(&self) -> &str {
        &self.subject.key
    }
}

impl fmt::Debug for Inquiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inquiry")
            .field("cache", &self.subject.cache)
            .finish_non_exhaustive()
    }
}

pub(super) async fn answer(
    caches: &CacheManager,
    check: Option<&Check>,
    headers: HeaderMap,
    body: &[u8],
) -> Reply {
    let Some(check) = check else {
        let reason = "keys are explained only if the application calls `Monitor::explain_if`";
        return Reply::refusal(StatusCode::NOT_FOUND, reason);
    };
    let subject: Subject = match serde_json::from_slice(body) {
        Ok(subject) => subject,
        Err(error) => {
            let reason = format!(r#"the body must be {{"cache": "…", "key": "…"}}: {error}"#);
            return Reply::refusal(StatusCode::BAD_REQUEST, reason);
        }
    };
    let inquiry = Inquiry {
        headers,
        subject: subject.clone(),
    };
    if !check(inquiry).await {
        return Reply::refusal(StatusCode::FORBIDDEN, "you may not inspect this key");
    }
    match caches.explain(&subject.cache, &subject.key).await {
        Some(explanation) => Reply::json(StatusCode::OK, &explanation),
        None => Reply::refusal(StatusCode::NOT_FOUND, "no cache of that name is in use"),
    }
}
