//! A response that does not depend on a web framework.

use std::fmt;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use serde::Serialize;

/// A finished response, which a handler of axum or actix-web can return. For another framework,
/// convert it to an [`http::Response`].
#[must_use]
pub struct Reply(pub(crate) Response<Bytes>);

impl Reply {
    /// A reply that no cache may keep.
    pub(crate) fn no_store(
        status: StatusCode,
        content_type: &'static str,
        body: impl Into<Bytes>,
    ) -> Self {
        let mut response = Response::new(body.into());
        *response.status_mut() = status;
        Self(response)
            .with_header(CONTENT_TYPE, content_type)
            .with_header(CACHE_CONTROL, "no-store")
    }

    pub(crate) fn with_header(mut self, name: HeaderName, value: &'static str) -> Self {
        let value = HeaderValue::from_static(value);
        self.0.headers_mut().insert(name, value);
        self
    }

    pub(crate) fn json(status: StatusCode, value: &impl Serialize) -> Self {
        match serde_json::to_vec(value) {
            Ok(body) => Self::no_store(status, "application/json", body),
            Err(error) => Self::unserializable(&error),
        }
    }

    pub(crate) fn error(status: StatusCode, reason: impl Into<Bytes>) -> Self {
        Self::no_store(status, "text/plain; charset=utf-8", reason)
    }

    pub(crate) fn unserializable(error: &serde_json::Error) -> Self {
        tracing::error!(%error, "a response cannot be written as JSON");
        let reason = "the response cannot be written as JSON";
        Self::error(StatusCode::INTERNAL_SERVER_ERROR, reason)
    }
}

impl From<Reply> for Response<Bytes> {
    fn from(reply: Reply) -> Self {
        reply.0
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply")
            .field("status", &self.0.status())
            .field("headers", self.0.headers())
            .finish_non_exhaustive()
    }
}
