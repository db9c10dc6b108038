//! Conditional requests (RFC 9110, section 13).

use std::time::{Duration, SystemTime};

use cache_core::ReadMode;
use headers::{CacheControl, ETag, Header, HeaderMapExt};
use headers::{IfMatch, IfModifiedSince, IfNoneMatch, IfUnmodifiedSince};
use http::{HeaderMap, HeaderValue, Method, StatusCode};

/// What a request says about caching. It is an extractor in axum and actix-web, and never refuses a
/// request.
#[derive(Clone, Debug)]
pub struct Conditions {
    is_read: bool,
    if_match: Option<IfMatch>,
    if_none_match: Option<IfNoneMatch>,
    if_modified_since: Option<IfModifiedSince>,
    if_unmodified_since: Option<IfUnmodifiedSince>,
    directives: Option<CacheControl>,
}

pub(super) enum Verdict {
    Send,
    NotModified,
    Failed,
}

impl Conditions {
    /// Reads the conditions of a request. A malformed date is ignored, and a malformed tag matches
    /// nothing.
    #[must_use]
    pub fn new(method: &Method, headers: &HeaderMap) -> Self {
        Self {
            is_read: matches!(*method, Method::GET | Method::HEAD),
            if_match: tags(headers),
            if_none_match: tags(headers),
            if_modified_since: headers.typed_get(),
            if_unmodified_since: headers.typed_get(),
            directives: headers.typed_get(),
        }
    }

    /// What the request's `Cache-Control` asks for: [`Bypass`](ReadMode::Bypass) for `no-store`, and
    /// [`Refresh`](ReadMode::Refresh) for `no-cache` or `max-age=0`.
    ///
    /// It has no effect until the read runs in its [`scope`](ReadMode::scope). Grant that only to
    /// clients that may put load on the origin.
    #[must_use]
    pub fn read_mode(&self) -> ReadMode {
        match &self.directives {
            Some(it) if it.no_store() => ReadMode::Bypass,
            Some(it) if it.no_cache() || it.max_age() == Some(Duration::ZERO) => ReadMode::Refresh,
            _ => ReadMode::Cached,
        }
    }

    pub(super) fn is_read(&self) -> bool {
        self.is_read
    }

    /// The order is that of section 13.2.2. Any other method has had its effect by now, so it is too
    /// late to refuse it.
    pub(super) fn judge(
        &self,
        status: StatusCode,
        etag: &ETag,
        modified: Option<SystemTime>,
    ) -> Verdict {
        if !self.is_read || !status.is_success() {
            return Verdict::Send;
        }
        let changed_since = |date: SystemTime| Some(modified? >= date + Duration::from_secs(1));
        let failed = match &self.if_match {
            Some(tags) => !tags.precondition_passes(etag),
            None => {
                self.if_unmodified_since
                    .and_then(|it| changed_since(it.into()))
                    == Some(true)
            }
        };
        let known = match &self.if_none_match {
            Some(tags) => !tags.precondition_passes(etag),
            None => {
                self.if_modified_since
                    .and_then(|it| changed_since(it.into()))
                    == Some(false)
            }
        };
        match (failed, known) {
            (true, _) => Verdict::Failed,
            (false, true) => Verdict::NotModified,
            (false, false) => Verdict::Send,
        }
    }
}

/// A debug build of `headers` panics on a tag that holds a blank, so such lines are left out. An
/// unclosed tag gains one when lines are joined.
fn tags<H: Header>(headers: &HeaderMap) -> Option<H> {
    let has_no_blank_tag = |line: &&HeaderValue| {
        let parts = line.as_bytes().split(|&byte| byte == b'"');
        let is_closed = parts.clone().count() % 2 == 1;
        let mut quoted = parts.skip(1).step_by(2).flatten();
        is_closed && !quoted.any(u8::is_ascii_whitespace)
    };
    headers.get(H::name())?;
    H::decode(&mut headers.get_all(H::name()).iter().filter(has_no_blank_tag)).ok()
}
