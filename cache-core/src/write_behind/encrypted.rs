//! A pending write, and the cause of its failure, as an instance with a keyring stores them.
//!
//! The write is a byte for its format, and then all of the [clear format](super::format), encrypted.
//! One in clear text is read too: it was accepted before encryption was turned on.

use bytes::Bytes;

use crate::entry::encryption::{Content, Place, Undecryptable};
use crate::l2::L2;
use crate::store::Key;
use crate::store::behind::Part;

const FORMAT: u8 = 2;

/// A cause is text, so its encrypted bytes follow this in hex.
const CAUSE_PREFIX: &str = "encrypted:";

fn place<'a>(l2: &'a L2, key: &'a Key, content: Content<'a>) -> Place<'a> {
    Place {
        content,
        namespace: &l2.client.namespace,
        key,
    }
}

/// `None` if the system gives no random bytes.
pub(super) fn encrypt_write(l2: &L2, key: &Key, clear: Bytes) -> Option<Bytes> {
    let Some(keyring) = &l2.keyring else {
        return Some(clear);
    };
    let encrypted = keyring.encrypt(place(l2, key, Content::PendingWrite), &clear)?;
    Some([&[FORMAT], &encrypted[..]].concat().into())
}

/// Leaves `part` in the clear format, or as it was.
pub(super) fn decrypt_write(l2: &L2, key: &Key, part: &mut Part) -> Result<(), Undecryptable> {
    if let Some(encrypted) = part.bytes.strip_prefix(&[FORMAT]) {
        let keyring = l2.keyring.as_ref().ok_or(Undecryptable::NoKeys)?;
        part.bytes = keyring
            .decrypt(place(l2, key, Content::PendingWrite), encrypted)?
            .into();
    }
    Ok(())
}

pub(super) fn encrypt_cause(l2: &L2, key: &Key, cause: String) -> String {
    let Some(keyring) = &l2.keyring else {
        return cause;
    };
    let encrypted = keyring.encrypt(place(l2, key, Content::Cause), cause.as_bytes());
    let digits = encrypted
        .into_iter()
        .flatten()
        .flat_map(|byte| [byte >> 4, byte & 15]);
    let digits = digits.filter_map(|it| char::from_digit(it.into(), 16));
    CAUSE_PREFIX.chars().chain(digits).collect()
}

/// `None` if `stored` is not encrypted.
pub(super) fn decrypt_cause(l2: &L2, key: &Key, stored: &str) -> Option<String> {
    let hex = stored.strip_prefix(CAUSE_PREFIX)?;
    let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let encrypted: Vec<_> = (0..hex.len()).step_by(2).map(byte).collect::<Option<_>>()?;
    let keyring = l2.keyring.as_ref().ok_or(Undecryptable::NoKeys);
    Some(
        match keyring.and_then(|it| it.decrypt(place(l2, key, Content::Cause), &encrypted)) {
            Ok(clear) => String::from_utf8_lossy(&clear).into_owned(),
            Err(why) => why.to_string(),
        },
    )
}
