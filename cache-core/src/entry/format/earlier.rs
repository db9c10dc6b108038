//! Opens formats 1 and 2. They have no byte of flags, and say the same things in other places.

use std::num::NonZeroU32;

use bytes::{Buf, TryGetError};

use crate::entry::owner::Owner;
use crate::entry::times::Times;

/// Format 2 is format 1 with a list of dependencies.
pub(super) const WITH_DEPENDENCIES: u8 = 2;

/// If all these bits of the load time are set, its last two bits are flags.
const FLAGGED: u32 = 0x3fc;
const OWN_TTL: u32 = 0b01;
const UNLISTED_READS: u32 = 0b10;

/// Corrects fields that were read as today's format has them.
pub(super) fn unpack(times: &mut Times, owner: &mut Owner) {
    let has = |flag| times.load_micros & (FLAGGED | flag) == FLAGGED | flag;
    (times.has_own_ttl, times.has_unlisted_reads) = (has(OWN_TTL), has(UNLISTED_READS));
    // An odd owner is all a function's hash.
    if let Some(hash) = owner.function.map(NonZeroU32::get).filter(|it| it % 2 == 1) {
        *owner = Owner::of_function_hash(hash.into());
    }
}

/// A negative entry has a zero where `rest` would begin with the codec.
pub(super) fn is_negative(mut rest: &[u8]) -> Result<bool, TryGetError> {
    Ok(rest.try_get_u8()? == 0)
}
