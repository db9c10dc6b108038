//! Conditional requests (RFC 9110, section 13).
//!
//! Only the `ETag` validates a response. A date is in whole seconds, so it would hide a second change
//! within one, and the time of a load does not say which user or which release the content was for.

use std::time::Duration;

use cache_core::ReadMode;
use headers::authorization::{Authorization, Bearer};
use headers::{CacheControl, ETag, Header, HeaderMapExt, IfMatch, IfNoneMatch};
use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};

/// What a request says about caching. It is an extractor in axum and actix-web, and never refuses a
/// request.
#[derive(Clone, Debug)]
pub struct Conditions {
    is_read: bool,
    if_match: Option<IfMatch>,
    if_none_match: Option<IfNoneMatch>,
    has_browser_credentials: bool,
    cache_control: Option<CacheControl>,
}

/// What a request's preconditions make of a response: send it, 304 or 412.
pub(super) enum Evaluation {
    Send,
    NotModified,
    PreconditionFailed,
}

impl Conditions {
    /// Reads the conditions of a request. A malformed tag matches nothing.
    #[must_use]
    pub fn new(method: &Method, headers: &HeaderMap) -> Self {
        let is_bearer = headers.typed_get::<Authorization<Bearer>>().is_some();
        Self {
            is_read: matches!(*method, Method::GET | Method::HEAD),
            if_match: entity_tags(headers),
            if_none_match: entity_tags(headers),
            has_browser_credentials: headers.contains_key(COOKIE)
                || (headers.contains_key(AUTHORIZATION) && !is_bearer),
            cache_control: headers.typed_get(),
        }
    }

    /// What the request's `Cache-Control` asks for: [`Bypass`](ReadMode::Bypass) for `no-store`, and
    /// [`Refresh`](ReadMode::Refresh) for `no-cache` or `max-age=0`.
    ///
    /// It has no effect until the read runs in its [`scope`](ReadMode::scope). Grant that only to
    /// clients that may put load on the origin.
    #[must_use]
    pub fn read_mode(&self) -> ReadMode {
        match &self.cache_control {
            Some(it) if it.no_store() => ReadMode::Bypass,
            Some(it) if it.no_cache() || it.max_age() == Some(Duration::ZERO) => ReadMode::Refresh,
            _ => ReadMode::Cached,
        }
    }

    pub(super) fn is_read(&self) -> bool {
        self.is_read
    }

    /// Whether the request has credentials whose change `Vary` may not show. A cookie can outlast its
    /// session, and a browser adds HTTP authentication after it has looked in its cache. A bearer token
    /// is set by a script, before that.
    pub(super) fn has_browser_credentials(&self) -> bool {
        self.has_browser_credentials
    }

    /// Evaluates the preconditions in the order of section 13.2.2. They apply only to GET and HEAD:
    /// any other method has had its effect by now, so it is too late to refuse it.
    pub(super) fn evaluate(&self, status: StatusCode, etag: &ETag) -> Evaluation {
        if !self.is_read || !status.is_success() {
            return Evaluation::Send;
        }
        match (&self.if_match, &self.if_none_match) {
            (Some(tags), _) if !tags.precondition_passes(etag) => Evaluation::PreconditionFailed,
            (_, Some(tags)) if !tags.precondition_passes(etag) => Evaluation::NotModified,
            _ => Evaluation::Send,
        }
    }
}

/// Decodes a header of entity tags. A debug build of `headers` panics on a tag that holds white
/// space, so such lines are left out. So are lines with an unclosed quote, since joining them to
/// the next line would put white space in the tag.
fn entity_tags<H: Header>(headers: &HeaderMap) -> Option<H> {
    let is_safe_to_decode = |line: &&HeaderValue| {
        let parts = line.as_bytes().split(|&byte| byte == b'"');
        let is_closed = parts.clone().count() % 2 == 1;
        let mut quoted = parts.skip(1).step_by(2).flatten();
        is_closed && !quoted.any(u8::is_ascii_whitespace)
    };
    headers.get(H::name())?;
    H::decode(&mut headers.get_all(H::name()).iter().filter(is_safe_to_decode)).ok()
}
