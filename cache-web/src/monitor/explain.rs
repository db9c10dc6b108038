//! Tells an authorized operator where a key is cached.

use std::fmt;
use std::sync::Arc;

use cache_core::{CacheManager, Explanation};
use futures_util::future::BoxFuture;
use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};

use crate::reply::Reply;

/// The application's decision whether a request may have a key explained.
pub(super) type Authorizer = Arc<dyn Fn(Inquiry) -> BoxFuture<'static, bool> + Send + Sync>;

/// A request to explain a key, for [`Monitor::explain_if`](crate::Monitor::explain_if) to judge.
pub struct Inquiry {
    headers: HeaderMap,
    subject: Subject,
}

/// The JSON body of the request: which key to explain.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Subject {
    cache: String,
    key: String,
}

/// The JSON body of the answer.
#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    explanation: Explanation,
    /// For the page to recognize a key that was pasted with its prefix.
    namespace: Option<String>,
    /// If the key has no entry, the cached keys that may have been meant.
    near_keys: Vec<String>,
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
    authorizer: Option<&Authorizer>,
    headers: HeaderMap,
    body: &[u8],
) -> Reply {
    let Some(authorizer) = authorizer else {
        let reason = "keys are explained only if the application calls `Monitor::explain_if`";
        return Reply::error(StatusCode::NOT_FOUND, reason);
    };
    let subject: Subject = match serde_json::from_slice(body) {
        Ok(subject) => subject,
        Err(error) => {
            let reason = format!(r#"the body must be {{"cache": "…", "key": "…"}}: {error}"#);
            return Reply::error(StatusCode::BAD_REQUEST, reason);
        }
    };
    let Subject { cache, key } = &subject;
    let is_allowed = |key: &str| {
        authorizer(Inquiry {
            headers: headers.clone(),
            subject: Subject {
                cache: cache.clone(),
                key: key.to_owned(),
            },
        })
    };
    if !is_allowed(key).await {
        return Reply::error(StatusCode::FORBIDDEN, "you may not inspect this key");
    }
    let explanation = caches.explain_any(cache, key).await;
    let mut near_keys = Vec::new();
    if explanation.l1().or(explanation.l2()).is_none() {
        for near in caches.near_keys(cache, key).await {
            // Naming a key tells that it is cached, so it takes the same permission as its lookup.
            if is_allowed(&near).await {
                near_keys.push(near);
            }
        }
        let may_exist = !near_keys.is_empty() || explanation.is_l2_unknown();
        let is_in_config = || caches.stats().unused().any(|it| it == cache);
        if !may_exist && !caches.cache_names().contains(cache) && !is_in_config() {
            let reason = "this instance knows no such cache, and the store has no such entry";
            return Reply::error(StatusCode::NOT_FOUND, reason);
        }
    }
    let answer = Answer {
        explanation,
        namespace: caches.namespace(),
        near_keys,
    };
    Reply::json(StatusCode::OK, &answer)
}
