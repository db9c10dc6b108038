//! Users' text inside a key.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::buffer::Buffer;

/// Letters outside ASCII are escaped too: which characters count as letters depends on the
/// compiler's version of Unicode.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'@')
    .remove(b'+')
    .remove(b'/');

/// Escapes a namespace or the name of a cache. Different names stay different.
pub(crate) fn escape(name: &str) -> Arc<str> {
    utf8_percent_encode(name, ESCAPED).to_string().into()
}

#[inline]
pub(super) fn write(out: &mut Buffer, text: &str) {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        out.push("~");
    }
    for piece in utf8_percent_encode(text, ESCAPED) {
        out.push(piece);
    }
}
