//! Values as bytes, and back again only if they are still the same value.
//!
//! A codec cannot be trusted to notice that it misreads: bincode swaps reordered fields, and
//! MessagePack reads a renamed optional field as `None`. So the bytes travel with the value's
//! [`shape`] hash, and whoever decodes them, the writer included, must arrive at the same hash.

mod choice;
mod error;
mod guard;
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

/// Encodes `value` with `preferred`, or else with the first codec that carries it faithfully.
pub(crate) fn encode<T: Serialize + DeserializeOwned>(
    value: &T,
    preferred: Codec,
    max_bytes: usize,
) -> Result<Payload, EncodeError> {
    // First, because the codecs themselves would recurse without limit.
    let shape = shape::of(value, max_bytes)?;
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
        if decode::<T>(&payload).is_ok() {
            return Ok(payload);
        }
    }
    Err(EncodeError::Unfaithful)
}

/// Decodes the value that was encoded, or fails. The payload may be anything at all.
pub(crate) fn decode<T: Serialize + DeserializeOwned>(payload: &Payload) -> Result<T, DecodeError> {
    let malformed = DecodeError::Malformed(payload.codec);
    // A hand-written `Deserialize` may unwrap what it takes for its own output.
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
