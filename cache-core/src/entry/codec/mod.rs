//! Values as bytes, and back again only if they are still the same value.
//!
//! A codec cannot be trusted to notice that it misreads: bincode swaps reordered fields, and
//! MessagePack reads a renamed optional field as `None`. So the bytes travel with the value's
//! [`shape`] hash, and whoever decodes them, the writer included, must arrive at the same hash.
//!
//! The hash and the default codec are compiled for each value type, because an L2 hit runs them. The
//! other codecs are compiled once, and reach the type through trait objects.

mod choice;
mod erased;
mod error;
mod guard;
mod limits;
mod payload;
mod shape;
#[cfg(test)]
mod tests;
mod wire;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) use error::{DecodeError, EncodeError};
pub(crate) use payload::Payload;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::config::Codec;

/// Encodes `value` with `preferred`, or else with the first codec that reads it back unchanged.
pub(crate) fn encode<T: Serialize + DeserializeOwned>(
    value: &T,
    preferred: Codec,
    max_bytes: usize,
) -> Result<Payload, EncodeError> {
    // First, because the codecs themselves would recurse without limit.
    let shape = shape::of(value, max_bytes);
    let decodes = |payload: &Payload| decode::<T>(payload).is_ok();
    encode_erased(value, shape, preferred, max_bytes, decodes)
}

/// The part of [`encode`] that is compiled once for all types.
fn encode_erased(
    value: &dyn wire::Writable,
    shape: Result<u64, EncodeError>,
    preferred: Codec,
    max_bytes: usize,
    decodes: fn(&Payload) -> bool,
) -> Result<Payload, EncodeError> {
    let shape = shape?;
    for codec in preferred.and_fallbacks() {
        let bytes = match wire::write(codec, value, max_bytes) {
            Ok(bytes) => bytes.into(),
            Err(EncodeError::Unfaithful) => continue,
            Err(error) => return Err(error),
        };
        let payload = Payload {
            codec,
            shape,
            bytes,
        };
        if decodes(&payload) {
            return Ok(payload);
        }
    }
    Err(EncodeError::Unfaithful)
}

/// Decodes the value that was encoded, or fails. The payload may be anything at all.
#[inline(never)] // `encode` calls it too, and one copy per type is enough.
pub(crate) fn decode<T: Serialize + DeserializeOwned>(payload: &Payload) -> Result<T, DecodeError> {
    let malformed = DecodeError::Malformed(payload.codec);
    // A hand-written `Deserialize` may panic on bytes that its `Serialize` did not write.
    catch_unwind(AssertUnwindSafe(|| {
        let value = wire::read(payload.codec, &payload.bytes).ok_or(malformed)?;
        if shape::of(&value, usize::MAX) == Ok(payload.shape) {
            Ok(value)
        } else {
            Err(DecodeError::Changed)
        }
    }))
    .unwrap_or(Err(malformed))
}
