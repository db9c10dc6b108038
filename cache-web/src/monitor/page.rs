//! The inspection page's files. They are constant: the script fetches all data, and shows it as text.

use http::StatusCode;
use http::header::{CONTENT_SECURITY_POLICY, LOCATION};

use crate::reply::Reply;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// The files of the script, as one module, so that they need only one route. Each uses only what the
/// files before it declare.
const SCRIPT: &str = concat!(
    include_str!("page/format.js"),
    include_str!("page/dom.js"),
    include_str!("page/request.js"),
    include_str!("page/counts.js"),
    include_str!("page/advice.js"),
    include_str!("page/card.js"),
    include_str!("page/cachectl.js"),
    include_str!("page/warnings.js"),
    include_str!("page/status.js"),
    include_str!("page/evict.js"),
    include_str!("page/answer.js"),
    include_str!("page/lookup.js"),
    include_str!("page/main.js"),
);

pub(super) fn document() -> Reply {
    let html = include_str!("page/page.html");
    Reply::no_store(StatusCode::OK, "text/html; charset=utf-8", html)
        .with_header(CONTENT_SECURITY_POLICY, POLICY)
}

/// Leads from `/cache/` to `/cache`, where the page's links resolve. It is relative, to keep any prefix.
pub(super) fn redirect() -> Reply {
    Reply::no_store(StatusCode::TEMPORARY_REDIRECT, "text/plain", "")
        .with_header(LOCATION, "../cache")
}

pub(super) fn script() -> Reply {
    Reply::no_store(StatusCode::OK, "text/javascript; charset=utf-8", SCRIPT)
}

pub(super) fn style() -> Reply {
    let style = include_str!("page/page.css");
    Reply::no_store(StatusCode::OK, "text/css; charset=utf-8", style)
}
