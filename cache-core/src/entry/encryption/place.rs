//! What encrypted bytes are bound to, and why they may not open.

use crate::store::Key;

/// Where encrypted bytes belong. They open nowhere else.
#[derive(Clone, Copy)]
#[cfg_attr(
    not(feature = "encryption"),
    expect(dead_code, reason = "only a keyring reads it")
)]
pub(crate) struct Place<'a> {
    pub(crate) content: Content<'a>,
    /// Escaped.
    pub(crate) namespace: &'a str,
    pub(crate) key: &'a Key,
}

#[derive(Clone, Copy)]
#[cfg_attr(
    not(feature = "encryption"),
    expect(dead_code, reason = "only a keyring reads it")
)]
pub(crate) enum Content<'a> {
    /// The value of the entry with this header.
    Entry(&'a [u8]),
    #[cfg(feature = "write-behind")]
    PendingWrite,
    /// The error of a sink, which may quote the value.
    #[cfg(feature = "write-behind")]
    Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(
    not(feature = "encryption"),
    expect(dead_code, reason = "only a keyring makes two of them")
)]
pub(crate) enum Undecryptable {
    #[error("it is encrypted, and this instance has no keys; give them to `encrypt_with`")]
    NoKeys,
    #[error("it is encrypted with a key that this instance lacks; add that key to `encrypt_with`")]
    UnknownKey,
    #[error("it was altered or moved after it was encrypted")]
    Altered,
}
