//! The calls into each codec's library.
//!
//! MessagePack claims to be human-readable. Serde buffers the content of tagged enums and flattened
//! structs and always reads it back as human-readable, so a UUID or an IP address that was written
//! in its compact form would not decode there.

use std::io;
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Serialize};

use super::error::EncodeError;
use super::guard::Limits;
use crate::config::Codec;

pub(super) fn write<T: Serialize>(
    codec: Codec,
    value: &T,
    max_bytes: usize,
) -> Result<Vec<u8>, EncodeError> {
    let mut out = Capped {
        bytes: Vec::with_capacity(128),
        max_bytes,
        overflowed: false,
    };
    let written = match codec {
        #[cfg(feature = "bincode")]
        Codec::Bincode => {
            bincode::serde::encode_into_std_write(value, &mut out, bincode::config::standard())
                .is_ok()
        }
        Codec::MessagePack => {
            let mut serializer = rmp_serde::Serializer::new(&mut out)
                .with_struct_map()
                .with_human_readable();
            value.serialize(&mut serializer).is_ok()
        }
        Codec::Json => serde_json::to_writer(&mut out, value).is_ok(),
    };
    if out.overflowed {
        Err(EncodeError::TooLarge)
    } else if written {
        Ok(out.bytes)
    } else {
        Err(EncodeError::Unfaithful)
    }
}

/// Reads a value that takes up all of `bytes`.
pub(super) fn read<T: DeserializeOwned>(codec: Codec, bytes: &[u8]) -> Option<T> {
    let limits = Limits::for_input(bytes.len());
    let seed = limits.guard(PhantomData::<T>);
    match codec {
        #[cfg(feature = "bincode")]
        Codec::Bincode => {
            let (value, len) =
                bincode::serde::seed_decode_from_slice(seed, bytes, bincode::config::standard())
                    .ok()?;
            (len == bytes.len()).then_some(value)
        }
        Codec::MessagePack => {
            let mut input = rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable();
            let value = seed.deserialize(&mut input).ok()?;
            // The borrowing reader does not tell its position, but only at the end has it no marker.
            let next = bool::deserialize(&mut input);
            matches!(next, Err(rmp_serde::decode::Error::InvalidMarkerRead(_))).then_some(value)
        }
        Codec::Json => {
            let mut input = serde_json::Deserializer::from_slice(bytes);
            let value = seed.deserialize(&mut input).ok()?;
            input.end().is_ok().then_some(value)
        }
    }
}

struct Capped {
    bytes: Vec<u8>,
    max_bytes: usize,
    overflowed: bool,
}

impl io::Write for Capped {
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
