//! The inspection page's files. They are constant: the script fetches all data, and shows it as text.

use http::StatusCode;
use http::header::CONTENT_SECURITY_POLICY;

use crate::reply::Reply;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(super) fn document() -> Reply {
    let html = include_str!("page.html");
    Reply::no_store(StatusCode::OK, "text/html; charset=utf-8", html)
        .with_header(CONTENT_SECURITY_POLICY, POLICY)
}

pub(super) fn script() -> Reply {
    let script = include_str!("page.js");
    Reply::no_store(StatusCode::OK, "text/javascript; charset=utf-8", script)
}

pub(super) fn style() -> Reply {
    let style = include_str!("page.css");
    Reply::no_store(StatusCode::OK, "text/css; charset=utf-8", style)
}
