//! Values as bytes, and back again only if they are still the same value.
//!
//! A codec cannot be trusted to notice that it misreads: bincode swaps reordered fields, and
//! MessagePack reads a renamed optional field as `None`. So the bytes travel with the value's
//! [`shape`] hash, and whoever decodes them, the writer included, must arrive at the same hash.
//!
//! The hash and the default codec are compiled for each value type, because an L2 hit runs them. The
//! other codecs are compiled once, and reach the type through trait objects. Generic functions here
//! avoid `?` and combinators, each of which is one more function to compile for each type.

mod choice;
mod comparison;
mod erased;
mod error;
mod fields;
mod guard;
mod limits;
mod memory;
mod outline;
mod payload;
mod shape;
#[cfg(test)]
mod tests;
mod wire;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use comparison::{DeclaredValue, compare_by};
pub(crate) use comparison::{Equality, Format};
pub(crate) use error::{DecodeError, EncodeError};
pub(crate) use payload::Payload;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use shape::{ListOrder, digest};

use self::fields::FieldCheck;
use self::outline::Outline;
use self::shape::Shape;
use crate::config::Codec;

/// What a value is encoded for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It must read back unchanged.
    Store,
    /// It stays in the process, and only its size is needed.
    Measure,
}

/// Encodes `value` with `preferred`, or else with the first codec that reads it back unchanged.
#[cfg(any(test, feature = "write-behind"))]
pub(crate) fn encode<T: Serialize + DeserializeOwned + 'static>(
    value: &T,
    preferred: Codec,
    max_bytes: usize,
) -> Result<Payload, EncodeError> {
    Ok(encode_for(Purpose::Store, value, preferred, max_bytes)?.0)
}

/// Encodes `value` with `preferred`, or else with the first codec that serves the purpose. Also gives
/// an estimate of the memory that the value takes.
pub(crate) fn encode_for<T: Serialize + DeserializeOwned + 'static>(
    purpose: Purpose,
    value: &T,
    preferred: Codec,
    max_bytes: usize,
) -> Result<(Payload, usize), EncodeError> {
    // First, because the codecs themselves would recurse without limit.
    let shape = shape::of(value, max_bytes);
    let differs = |payload: &Payload| match decode_with::<T>(payload, None) {
        Ok((copy, _)) => Ok(comparison::differs(value, &copy)),
        Err(error) => Err(error),
    };
    encode_erased(purpose, value, shape, preferred, max_bytes, &differs)
}

/// The part of [`encode_for`] that is compiled once for all types.
fn encode_erased(
    purpose: Purpose,
    value: &dyn wire::Writable,
    shape: Result<Shape, EncodeError>,
    preferred: Codec,
    max_bytes: usize,
    differs_when_read: &dyn Fn(&Payload) -> Result<bool, DecodeError>,
) -> Result<(Payload, usize), EncodeError> {
    let Shape {
        hash: shape,
        memory,
    } = shape?;
    let mut failure = EncodeError::Unfaithful;
    for codec in preferred.and_fallbacks() {
        let bytes = match wire::write(codec, value, (memory, max_bytes)) {
            Ok(bytes) => bytes.into(),
            Err(EncodeError::Unfaithful) => continue,
            Err(error) if codec == preferred => return Err(error),
            // What is too large as JSON may fit in the next codec.
            Err(error) => {
                failure = error;
                continue;
            }
        };
        let payload = Payload {
            codec,
            shape,
            bytes,
        };
        if purpose == Purpose::Measure {
            return Ok((payload, memory));
        }
        match catch_panic(&payload, || differs_when_read(&payload)) {
            Ok(false) => return Ok((payload, memory)),
            Ok(true) => return Err(EncodeError::Lossy),
            Err(DecodeError::UnwrittenField) => return Err(EncodeError::UnwrittenField),
            Err(_) => {}
        }
    }
    Err(failure)
}

#[cfg(test)]
pub(crate) fn decode<T: Serialize + DeserializeOwned>(payload: &Payload) -> Result<T, DecodeError> {
    catch_panic(payload, || Ok(decode_or_panic(payload)?.0))
}

/// Decodes a pending write, without the [check of fields](fields). To refuse one that release 1 has
/// stored would lose all of it, and not just the field that was never written.
#[cfg(feature = "write-behind")]
pub(crate) fn decode_pending<T: Serialize + DeserializeOwned>(
    payload: &Payload,
) -> Result<T, DecodeError> {
    catch_panic(payload, || {
        let value = wire::read(payload.codec, &payload.bytes, &FieldCheck::default());
        let value = value.ok_or(DecodeError::Malformed(payload.codec))?;
        let is_same = shape::of(&value, usize::MAX).is_ok_and(|it| it.hash == payload.shape);
        is_same.then_some(value).ok_or(DecodeError::Changed)
    })
}

/// Decodes the value that was encoded, or fails. The payload may be anything at all.
///
/// For a caller that erases the type, and so needs only one copy of [`catch_panic`].
pub(crate) fn decode_or_panic<T: Serialize + DeserializeOwned>(
    payload: &Payload,
) -> Result<(T, usize), DecodeError> {
    decode_with(payload, None)
}

/// A hand-written `Deserialize` may panic on bytes that its `Serialize` did not write.
pub(crate) fn catch_panic<T>(
    payload: &Payload,
    decode: impl FnOnce() -> Result<T, DecodeError>,
) -> Result<T, DecodeError> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or(Err(DecodeError::Malformed(payload.codec)))
}

/// Decodes a value only to see whether that fails.
type ReadBack = fn(&Payload, Option<&Outline>) -> Option<DecodeError>;

fn read_back<T: Serialize + DeserializeOwned>(
    payload: &Payload,
    outline: Option<&Outline>,
) -> Option<DecodeError> {
    decode_with::<T>(payload, outline).err()
}

/// With an `outline`, this is the second decoding of the [check of fields](fields).
#[inline(never)] // One copy per type is enough.
fn decode_with<T: Serialize + DeserializeOwned>(
    payload: &Payload,
    outline: Option<&Outline>,
) -> Result<(T, usize), DecodeError> {
    let check = FieldCheck {
        outline,
        ..FieldCheck::default()
    };
    let Some(value) = wire::read(payload.codec, &payload.bytes, &check) else {
        return Err(DecodeError::Malformed(payload.codec));
    };
    match verify(
        &value,
        shape::of(&value, usize::MAX),
        payload,
        &check,
        read_back::<T>,
    ) {
        Ok(memory) => Ok((value, memory)),
        Err(error) => Err(error),
    }
}

/// Checks that `value`, which was decoded from `payload`, is all of the value that was encoded. Gives
/// the memory that it takes.
#[inline(never)] // It is compiled once for all types.
fn verify(
    value: &dyn wire::Writable,
    shape: Result<Shape, EncodeError>,
    payload: &Payload,
    check: &FieldCheck<'_>,
    read_back: ReadBack,
) -> Result<usize, DecodeError> {
    let shape = shape
        .ok()
        .filter(|it| it.hash == payload.shape)
        .ok_or(DecodeError::Changed)?;
    let passes = |outline| read_back(payload, Some(&outline)).is_none();
    if check.is_needed.get() && !Outline::of(value).is_ok_and(passes) {
        return Err(DecodeError::UnwrittenField);
    }
    Ok(shape.memory)
}
