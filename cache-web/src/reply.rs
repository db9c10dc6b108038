//! A response in no framework's terms.

use std::fmt;

use bytes::Bytes;
use headers::{CacheControl, HeaderMapExt};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use serde::Serialize;

/// A finished response, which a handler of axum or actix-web can return. For another framework,
/// convert it to an [`http::Response`].
#[must_use]
pub struct Reply(pub(crate) Response<Bytes>);

impl Reply {
    /// A reply that no cache may keep.
    pub(crate) fn unstored(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Self {
        let mut response = Response::new(body.into());
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        headers.typed_insert(CacheControl::new().with_no_store());
        Self(response)
    }

    pub(crate) fn json(status: StatusCode, value: &impl Serialize) -> Self {
        match serde_json::to_vec(value) {
            Ok(body) => Self::unstored(status, "application/json", body),
            Err(error) => Self::unserializable(&error),
        }
    }

    pub(crate) fn refusal(status: StatusCode, reason: impl Into<Bytes>) -> Self {
        Self::unstored(status, "text/plain; charset=utf-8", reason)
    }

    pub(crate) fn unserializable(error: &serde_json::Error) -> Self {
        tracing::error!(%error, "a response cannot be written as JSON");
        let reason = "the response cannot be written as JSON";
        Self::refusal(StatusCode::INTERNAL_SERVER_ERROR, reason)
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
