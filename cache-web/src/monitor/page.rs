//! The inspection page's files. They are constant: the script fetches all data, and shows it as text.

use http::header::CONTENT_SECURITY_POLICY;
use http::{HeaderValue, StatusCode};

use crate::reply::Reply;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(super) fn document() -> Reply {
    let html = include_str!("page.html");
    let mut reply = Reply::unstored(StatusCode::OK, "text/html; charset=utf-8", html);
    let policy = HeaderValue::from_static(POLICY);
    reply
        .0
        .headers_mut()
        .insert(CONTENT_SECURITY_POLICY, policy);
    reply
}

pub(super) fn script() -> Reply {
    let script = include_str!("page.js");
    Reply::unstored(StatusCode::OK, "text/javascript; charset=utf-8", script)
}

pub(super) fn style() -> Reply {
    let style = include_str!("page.css");
    Reply::unstored(StatusCode::OK, "text/css; charset=utf-8", style)
}
