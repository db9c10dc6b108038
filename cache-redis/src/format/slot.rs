//! Reads a slot: an entry alone, or a prefix and perhaps an entry. `slot.lua` writes them.

use std::ops::Range;

use bytes::Bytes;
use cache_core::store::{StoreTime, Stored};

use super::from_micros;

const MARK: &[u8] = b"\x001";
const KIND: usize = 2;
const AWAITED: usize = 3;
const TOKEN_AND_BASIS: Range<usize> = 4..36;
const DEADLINE_MILLIS: Range<usize> = 36..49;
const PURGED_MICROS: Range<usize> = 49..65;
const EXPIRY_MILLIS: Range<usize> = 65..78;
const PREFIX_LEN: usize = EXPIRY_MILLIS.end;

/// The entry in a slot's bytes. What has no well-formed prefix is all entry, whoever wrote it.
pub(crate) fn entry(slot: Bytes, now: impl FnOnce() -> StoreTime) -> Option<Stored> {
    let Some((purged_micros, expiry_millis)) = prefix(&slot) else {
        return Some(Stored::new(slot, None));
    };
    // A claim keeps the key alive beyond its entry. An expiry of zero means no entry.
    (from_micros(expiry_millis * 1000) > now()).then(|| {
        let purged_at = (purged_micros != 0).then(|| from_micros(purged_micros));
        Stored::new(slot.slice(PREFIX_LEN..), purged_at)
    })
}

fn prefix(slot: &[u8]) -> Option<(u64, u64)> {
    let prefix = slot.get(..PREFIX_LEN).filter(|it| it.starts_with(MARK))?;
    let number = |field: Range<usize>| {
        prefix[field].iter().try_fold(0, |number, digit| {
            Some(number * 10 + u64::from(char::from(*digit).to_digit(10)?))
        })
    };
    let well_formed = b"-LP".contains(&prefix[KIND])
        && b"-w".contains(&prefix[AWAITED])
        && prefix[TOKEN_AND_BASIS].iter().all(u8::is_ascii_hexdigit)
        && number(DEADLINE_MILLIS).is_some();
    well_formed.then_some((number(PURGED_MICROS)?, number(EXPIRY_MILLIS)?))
}
