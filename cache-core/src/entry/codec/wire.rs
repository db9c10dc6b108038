//! The calls into each codec's library.
//!
//! MessagePack claims to be human-readable. Serde buffers the content of tagged enums and flattened
//! structs and always reads it back as human-readable, so a UUID or an IP address that was written
//! in its compact form would not decode there.

use std::any::Any;
use std::cell::Cell;
use std::io::{self, Write};
use std::marker::PhantomData;

use bytes::Buf;
use rmp_serde::config::{DefaultConfig, HumanReadableConfig, StructMapConfig};
use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Serialize, Serializer};

#[cfg(not(feature = "bincode"))]
use self::read_msgpack as read_default;
use super::erased::{Context, ErasedSeed, Seed, Slot, slot};
use super::error::EncodeError;
use super::fields::FieldCheck;
use super::limits::Limits;
use super::outline::Outline;
use crate::config::Codec;

#[cfg(feature = "bincode")]
const DEFAULT: Codec = Codec::Bincode;
#[cfg(not(feature = "bincode"))]
const DEFAULT: Codec = Codec::MessagePack;

/// A value of any type. Only the default codec writes it with static dispatch.
pub(super) trait Writable: Any {
    fn write_default(&self, out: &mut CappedBuffer) -> bool;

    /// `erased_serde::Serialize` as a supertrait would compile this twice.
    fn write_erased(
        &self,
        out: &mut dyn erased_serde::Serializer,
    ) -> Result<(), erased_serde::Error>;
}

impl<T: Serialize + Any> Writable for T {
    fn write_default(&self, out: &mut CappedBuffer) -> bool {
        #[cfg(feature = "bincode")]
        return bincode::serde::encode_into_std_write(self, out, bincode::config::standard())
            .is_ok();
        #[cfg(not(feature = "bincode"))]
        return self.serialize(&mut msgpack(out)).is_ok();
    }

    fn write_erased(
        &self,
        out: &mut dyn erased_serde::Serializer,
    ) -> Result<(), erased_serde::Error> {
        erased_serde::Serialize::erased_serialize(self, out)
    }
}

fn write_with(value: &dyn Writable, out: impl Serializer) -> bool {
    let mut out = <dyn erased_serde::Serializer>::erase(out);
    value.write_erased(&mut out).is_ok()
}

pub(super) fn outline(value: &dyn Writable) -> Option<Outline> {
    let mut outline = Outline::default();
    write_with(value, outline.walker()).then_some(outline)
}

pub(super) fn write(
    codec: Codec,
    value: &dyn Writable,
    (expected_bytes, max_bytes): (usize, usize),
) -> Result<Vec<u8>, EncodeError> {
    let mut out = CappedBuffer {
        bytes: Vec::with_capacity(expected_bytes.min(max_bytes)),
        max_bytes,
        overflowed: false,
    };
    let written = match codec {
        #[cfg(feature = "bincode")]
        Codec::MessagePack => write_with(value, &mut msgpack(&mut out)),
        Codec::Json => write_with(value, &mut serde_json::Serializer::new(&mut out)),
        Codec::MessagePackWithSomes => write_msgpack_with_somes(value, &mut out),
        DEFAULT => value.write_default(&mut out),
    };
    if out.overflowed {
        Err(EncodeError::TooLarge)
    } else if written {
        Ok(out.bytes)
    } else {
        Err(EncodeError::Unfaithful)
    }
}

fn msgpack(
    out: &mut CappedBuffer,
) -> rmp_serde::Serializer<&mut CappedBuffer, HumanReadableConfig<StructMapConfig<DefaultConfig>>> {
    let serializer = rmp_serde::Serializer::new(out).with_struct_map();
    serializer.with_human_readable()
}

/// Writes the length of [`Outline::somes`] in four bytes, then those, and then the value.
fn write_msgpack_with_somes(value: &dyn Writable, out: &mut CappedBuffer) -> bool {
    outline(value).is_some_and(|Outline { somes, .. }| {
        u32::try_from(somes.len()).is_ok_and(|len| out.write_all(&len.to_be_bytes()).is_ok())
            && out.write_all(&somes).is_ok()
            && write_with(value, &mut msgpack(out))
    })
}

/// Reads a value that takes up all of `bytes`.
#[inline(never)] // One copy per type is enough.
pub(super) fn read<T: DeserializeOwned>(
    codec: Codec,
    bytes: &[u8],
    check: &FieldCheck<'_>,
) -> Option<T> {
    if codec == DEFAULT {
        let limits = Limits::for_input(bytes);
        let value = read_default(limits.top_level(()).guard(PhantomData), bytes);
        // The guard stops MessagePack at a struct whose fields are not checked yet.
        if cfg!(feature = "bincode") || value.is_some() {
            return value;
        }
    }
    let mut slot = slot!(PhantomData);
    if read_erased(codec, bytes, &mut slot, check).is_some() {
        slot.output
    } else {
        None
    }
}

fn read_erased<'de>(
    codec: Codec,
    mut bytes: &'de [u8],
    seed: &mut dyn ErasedSeed<'de>,
    check: &FieldCheck<'_>,
) -> Option<()> {
    let mut context = Context {
        somes: &[],
        nils_read: Cell::new(0),
        check,
    };
    if codec == Codec::MessagePackWithSomes {
        let len = bytes.try_get_u32().ok()?;
        (context.somes, bytes) = bytes.split_at_checked(len as usize)?;
    }
    let limits = Limits::for_input(bytes);
    let seed = Seed(seed, limits.top_level(&context));
    if codec != Codec::Json {
        return read_msgpack(seed, bytes);
    }
    let mut input = serde_json::Deserializer::from_slice(bytes);
    seed.deserialize(&mut input).and_then(|()| input.end()).ok()
}

#[cfg(feature = "bincode")]
fn read_default<'de, S: DeserializeSeed<'de>>(seed: S, bytes: &'de [u8]) -> Option<S::Value> {
    let mut input = BincodeInput::from_slice(bytes, bincode::config::standard(), ());
    match seed.deserialize(input.as_deserializer()) {
        Ok(value) if is_at_end(&mut input) => Some(value),
        _ => None,
    }
}

#[cfg(feature = "bincode")]
type BincodeInput<'de> = bincode::serde::BorrowedSerdeDecoder<
    'de,
    bincode::de::DecoderImpl<
        bincode::de::read::SliceReader<'de>,
        bincode::config::Configuration,
        (),
    >,
>;

/// The decoder does not tell its position, but only at the end has it no byte.
#[cfg(feature = "bincode")]
fn is_at_end(input: &mut BincodeInput<'_>) -> bool {
    u8::deserialize(input.as_deserializer()).is_err()
}

fn read_msgpack<'de, S: DeserializeSeed<'de>>(seed: S, bytes: &'de [u8]) -> Option<S::Value> {
    let mut input = rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable();
    let value = seed.deserialize(&mut input).ok()?;
    // The borrowing reader does not tell its position, but only at the end has it no marker.
    let next = bool::deserialize(&mut input);
    matches!(next, Err(rmp_serde::decode::Error::InvalidMarkerRead(_))).then_some(value)
}

/// Refuses a write that would take it past `max_bytes`.
pub(super) struct CappedBuffer {
    bytes: Vec<u8>,
    max_bytes: usize,
    overflowed: bool,
}

impl Write for CappedBuffer {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        self.write_all(more).map(|()| more.len())
    }

    #[inline]
    fn write_all(&mut self, more: &[u8]) -> io::Result<()> {
        if more.len() > self.max_bytes - self.bytes.len() {
            self.overflowed = true;
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.extend_from_slice(more);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
