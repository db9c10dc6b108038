//! Values as bytes, and back again only if they are still the same value.
//!
//! A codec cannot be trusted to notice that it misreads: bincode swaps reordered fields, and
//! MessagePack reads a renamed optional field as `None`. So the bytes travel with the value's
//! [`shape`] hash, and whoever decodes them, the writer included, must arrive at the same hash.

mod choice;
mod error;
mod guard;
mod shape;
#[cfg(test)]
mod tests;
mod wire;

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::choice::Codec;
pub(crate) use self::error::{DecodeError, EncodeError};

/// How deep a value may nest. Each collection, struct, newtype and `Some` is a level.
const MAX_DEPTH: u8 = 128;

/// An encoded value, with what it takes to read it safely.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Payload {
    pub(crate) codec: Codec,
    pub(crate) shape: u64,
    pub(crate) bytes: Bytes,
}

// Values must stay out of logs.
impl std::fmt::Debug for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Payload")
            .field("codec", &self.codec)
            .field("len", &self.bytes.len())
            .finish_non_exhaustive()
    }
}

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
