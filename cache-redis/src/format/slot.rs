//! A slot, the Redis string of one cache key: an entry alone, a claim alone, or a prefix that an entry
//! may follow. `steps/slot.lua` has the layouts.

use std::ops::Range;

use bytes::{BufMut, Bytes, BytesMut};
use cache_core::store::{StoreTime, Stored, Token};

use super::number::{from_micros, write_hex};

const MAGIC: &[u8] = b"\x001";
const CLAIM_MAGIC: &[u8] = b"\x002";
const KIND: usize = 2;
const HAS_WAITERS: usize = 3;
const TOKEN_AND_BASIS: Range<usize> = 4..36;
const TOKEN_END: usize = 20;
const DEADLINE_MILLIS: Range<usize> = 36..49;
const PURGED_MICROS: Range<usize> = 49..65;
const EXPIRY_MILLIS: Range<usize> = 65..78;
/// The hold, the row version and its expiry.
const HOLD_AND_VERSION: Range<usize> = 78..124;
#[cfg(feature = "cli")]
const HELD_MILLIS: Range<usize> = 78..91;
pub(crate) const PREFIX_LEN: usize = HOLD_AND_VERSION.end;

/// A claim that is alone in its slot, and has no waiters. Without a `basis` it ends after its token,
/// which is how a script recognizes it.
pub(crate) fn write_claim(out: &mut BytesMut, kind: ClaimKind, token: Token, basis: Option<u64>) {
    out.put_slice(CLAIM_MAGIC);
    out.put_slice(&[kind as u8, b'-']);
    for id in [token.0].into_iter().chain(basis) {
        write_hex(out, id);
    }
}

/// How many bytes [`write_claim`] writes.
pub(crate) fn claim_len(basis: Option<u64>) -> usize {
    basis.map_or(TOKEN_END, |_| TOKEN_AND_BASIS.end)
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum ClaimKind {
    Load = b'L',
    Put = b'P',
}

/// Whether the slot holds a claim and nothing else.
pub(crate) fn is_claim_alone(slot: &[u8]) -> bool {
    slot.len() == TOKEN_AND_BASIS.end && slot.starts_with(CLAIM_MAGIC) && has_claim_fields(slot)
}

fn has_claim_fields(slot: &[u8]) -> bool {
    b"-LP".contains(&slot[KIND])
        && b"-w".contains(&slot[HAS_WAITERS])
        && slot[TOKEN_AND_BASIS].iter().all(u8::is_ascii_hexdigit)
}

/// The entry in a slot's bytes. Without a well-formed prefix, all the bytes count as the entry,
/// whoever wrote them.
pub(crate) fn entry(slot: Bytes, now: impl FnOnce() -> StoreTime) -> Option<Stored> {
    let Some((purged_micros, expiry_millis)) = prefix(&slot) else {
        return (!is_claim_alone(&slot)).then(|| Stored::new(slot, None));
    };
    // A claim can keep the Redis key alive after its entry has expired, so check the entry's own
    // expiry. Zero means that there is no entry.
    (from_micros(expiry_millis * 1000) > now()).then(|| {
        let purged_at = (purged_micros != 0).then(|| from_micros(purged_micros));
        Stored::new(slot.slice(PREFIX_LEN..), purged_at)
    })
}

/// Until when the claim in a prefix is live, and until when fills are held off. Zero stands for neither.
#[cfg(feature = "cli")]
pub(crate) fn claim_and_hold(slot: &[u8]) -> (StoreTime, StoreTime) {
    let time = |field: Range<usize>| {
        prefix(slot)?;
        let millis: u64 = str::from_utf8(&slot[field]).ok()?.parse().ok()?;
        Some(from_micros(millis * 1000))
    };
    (
        time(DEADLINE_MILLIS).unwrap_or_default(),
        time(HELD_MILLIS).unwrap_or_default(),
    )
}

/// The purge time in microseconds and the expiry in milliseconds, if there is a well-formed prefix.
fn prefix(slot: &[u8]) -> Option<(u64, u64)> {
    let prefix = slot.get(..PREFIX_LEN).filter(|it| it.starts_with(MAGIC))?;
    let number = |field: Range<usize>| {
        prefix[field].iter().try_fold(0, |number, digit| {
            Some(number * 10 + u64::from(char::from(*digit).to_digit(10)?))
        })
    };
    let well_formed = has_claim_fields(prefix)
        && prefix[HOLD_AND_VERSION].iter().all(u8::is_ascii_digit)
        && number(DEADLINE_MILLIS).is_some();
    well_formed.then_some((number(PURGED_MICROS)?, number(EXPIRY_MILLIS)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::proptest_config::seeded;

    fn slot(purged_micros: u64, expiry_millis: u64, entry: &[u8]) -> Bytes {
        let prefix = format!(
            "\x001Lw{:032x}{:013}{purged_micros:016}{expiry_millis:013}{:046}",
            7, 9, 0
        );
        [prefix.as_bytes(), entry].concat().into()
    }

    #[test]
    fn an_entry_under_a_claim_is_gone_at_its_own_expiry() {
        let at = |nanos| entry(slot(0, 5, b"x"), || StoreTime::from_nanos(nanos));
        assert_eq!(at(4_999_999), Some(Stored::new("x".into(), None)));
        assert_eq!(at(5_000_000), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_prefix_is_taken_off_any_entry(
            purged in 1..10_u64.pow(16), expiry in 1..10_u64.pow(13), bytes: Vec<u8>,
        ) {
            let found = entry(slot(purged, expiry, &bytes), StoreTime::default);
            prop_assert_eq!(found, Some(Stored::new(bytes.into(), Some(from_micros(purged)))));
        }

        #[test]
        fn a_damaged_or_cut_prefix_is_all_entry(at in 0..PREFIX_LEN, byte in 0x80_u8.., cut: bool) {
            let mut bytes = slot(1, 1, b"entry").to_vec();
            bytes[at] = byte;
            if cut {
                bytes.truncate(at);
            }
            let found = entry(bytes.clone().into(), StoreTime::default);
            prop_assert_eq!(found, Some(Stored::new(bytes.into(), None)));
        }
    }
}
