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

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use comparison::{DeclaredValue, compare_by};
pub(crate) use comparison::{Equality, Format};
pub(crate) use error::{DecodeError, EncodeError};
pub(crate) use payload::Payload;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use shape::ListOrder;

use self::fields::FieldCheck;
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

/// A value of any type, with the few steps that must be compiled for that type.
#[expect(
    private_bounds,
    private_interfaces,
    reason = "only this folder calls its methods"
)]
pub(crate) trait Erased: wire::Writable {
    fn shape(&self, max_bytes: usize, list_order: ListOrder) -> Result<Shape, EncodeError>;

    /// Decodes other values of this type.
    fn decoder(&self) -> Decoder;
}

#[expect(private_interfaces, reason = "only this folder calls its methods")]
impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Erased for T {
    fn shape(&self, max_bytes: usize, list_order: ListOrder) -> Result<Shape, EncodeError> {
        shape::hash(self, max_bytes, list_order)
    }

    fn decoder(&self) -> Decoder {
        const { Decoder::of::<T>() }
    }
}

pub(crate) type Boxed = Box<dyn Erased + Send + Sync>;

/// A hash like the shape's that is never stored.
pub(crate) fn digest(value: &dyn Erased, list_order: ListOrder) -> Result<u64, EncodeError> {
    Ok(value.shape(usize::MAX, list_order)?.hash)
}

/// Encodes `value` with `preferred`, or else with the first codec that reads it back unchanged.
#[cfg(any(test, feature = "write-behind"))]
pub(crate) fn encode<T: Serialize + DeserializeOwned + Send + Sync + 'static>(
    value: &T,
    preferred: Codec,
    max_bytes: usize,
) -> Result<Payload, EncodeError> {
    Ok(encode_for(Purpose::Store, value, preferred, max_bytes)?.0)
}

/// Encodes `value` with `preferred`, or else with the first codec that serves the purpose. Also gives
/// an estimate of the memory that the value takes.
pub(crate) fn encode_for(
    purpose: Purpose,
    value: &dyn Erased,
    preferred: Codec,
    max_bytes: usize,
) -> Result<(Payload, usize), EncodeError> {
    // First, because the codecs themselves would recurse without limit.
    let Shape {
        hash: shape,
        memory,
    } = value.shape(max_bytes, ListOrder::Ignored)?;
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
        match differs_when_read(value, &payload) {
            Ok(false) => return Ok((payload, memory)),
            Ok(true) => return Err(EncodeError::Lossy),
            Err(DecodeError::UnwrittenField) => return Err(EncodeError::UnwrittenField),
            Err(_) => {}
        }
    }
    Err(failure)
}

fn differs_when_read(value: &dyn Erased, payload: &Payload) -> Result<bool, DecodeError> {
    let (copy, _) = value.decoder().decode(payload)?;
    catch_panic(payload, || {
        Ok(comparison::differs(value as &dyn Any, &*copy as &dyn Any))
    })
}

#[cfg(test)]
pub(crate) fn decode<T: Serialize + DeserializeOwned + Send + Sync + 'static>(
    payload: &Payload,
) -> Result<T, DecodeError> {
    catch_panic(payload, || {
        let check = FieldCheck::default();
        let value = wire::read(payload.codec, &payload.bytes, &check)
            .ok_or(DecodeError::Malformed(payload.codec))?;
        verify(&value, payload, &check).map(|_| value)
    })
}

/// Decodes a pending write, without the [check of fields](fields). To refuse one that an earlier
/// release has stored would lose all of it, and not just the field that was never written.
#[cfg(feature = "write-behind")]
pub(crate) fn decode_pending<T: Serialize + DeserializeOwned>(
    payload: &Payload,
) -> Result<T, DecodeError> {
    catch_panic(payload, || {
        let value = wire::read(payload.codec, &payload.bytes, &FieldCheck::default());
        let value = value.ok_or(DecodeError::Malformed(payload.codec))?;
        let shape = shape::hash(&value, usize::MAX, ListOrder::Ignored);
        let is_same = shape.is_ok_and(|it| it.hash == payload.shape);
        is_same.then_some(value).ok_or(DecodeError::Changed)
    })
}

/// Decodes values of one type.
#[derive(Clone, Copy)]
pub(crate) struct Decoder(fn(&Payload, &FieldCheck<'_>) -> Option<Boxed>);

impl Decoder {
    pub(crate) const fn of<T: Serialize + DeserializeOwned + Send + Sync + 'static>() -> Self {
        Self(read_boxed::<T>)
    }

    /// Decodes the value that was encoded, or fails. The payload may be anything at all. Also gives an
    /// estimate of the memory that the value takes.
    pub(crate) fn decode(self, payload: &Payload) -> Result<(Boxed, usize), DecodeError> {
        catch_panic(payload, || {
            let check = FieldCheck::default();
            let value = self.0(payload, &check).ok_or(DecodeError::Malformed(payload.codec))?;
            let memory = verify(&*value, payload, &check)?;
            Ok((value, memory))
        })
    }
}

fn read_boxed<T: Serialize + DeserializeOwned + Send + Sync + 'static>(
    payload: &Payload,
    check: &FieldCheck<'_>,
) -> Option<Boxed> {
    match wire::read::<T>(payload.codec, &payload.bytes, check) {
        Some(value) => Some(Box::new(value)),
        None => None,
    }
}

/// A hand-written `Deserialize` may panic on bytes that its `Serialize` did not write.
fn catch_panic<T>(
    payload: &Payload,
    decode: impl FnOnce() -> Result<T, DecodeError>,
) -> Result<T, DecodeError> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or(Err(DecodeError::Malformed(payload.codec)))
}

/// Checks that `value`, which was decoded from `payload`, is all of the value that was encoded. Gives
/// the memory that it takes.
fn verify(
    value: &dyn Erased,
    payload: &Payload,
    check: &FieldCheck<'_>,
) -> Result<usize, DecodeError> {
    let shape = value
        .shape(usize::MAX, ListOrder::Ignored)
        .ok()
        .filter(|it| it.hash == payload.shape)
        .ok_or(DecodeError::Changed)?;
    // The second decoding of the check of fields.
    let passes = |outline| {
        let check = FieldCheck {
            outline: Some(&outline),
            ..FieldCheck::default()
        };
        let copy = value.decoder().0(payload, &check);
        copy.is_some_and(|copy| verify(&*copy, payload, &check).is_ok())
    };
    if check.is_needed.get() && !wire::outline(value).is_some_and(passes) {
        return Err(DecodeError::UnwrittenField);
    }
    Ok(shape.memory)
}
