//! Escapes the text in a key, so that it cannot be mistaken for the key's own punctuation.

use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::buffer::Buffer;

/// Whether a byte needs no escape. Letters outside ASCII are escaped, because which characters are
/// letters depends on the compiler's version of Unicode.
const fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'@' | b'+' | b'/')
}

const ESCAPED: &AsciiSet = &{
    let mut set = CONTROLS.add(b' ');
    let mut byte = b'!';
    while byte <= b'~' {
        if !is_plain(byte) {
            set = set.add(byte);
        }
        byte += 1;
    }
    set
};

/// Escapes a namespace or the name of a cache. Different names stay different.
pub(crate) fn escape(name: &str) -> Arc<str> {
    utf8_percent_encode(name, ESCAPED).to_string().into()
}

/// Writes escaped text, after a `~` if it could be mistaken for an integer or is empty.
#[inline]
pub(super) fn write(out: &mut Buffer, text: &str) {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        out.push("~");
    }
    // Without an early exit the check has no branch to mispredict, and is vectorized.
    if text
        .bytes()
        .fold(true, |plain, byte| plain & is_plain(byte))
    {
        out.push(text);
    } else {
        write_escaped(out, text);
    }
}

#[cold]
fn write_escaped(out: &mut Buffer, text: &str) {
    utf8_percent_encode(text, ESCAPED).for_each(|piece| out.push(piece));
}
