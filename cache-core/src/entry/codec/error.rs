//! Why encoding or decoding failed. Serde's messages quote the value, so none is kept.

use std::fmt::Display;

use crate::config::Codec;

/// How deep a value may nest. Each collection, struct, newtype and `Some` is a level.
pub(super) const MAX_DEPTH: u8 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum EncodeError {
    #[error("the value is larger than `max_value_bytes`")]
    TooLarge,
    #[error("the value is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("the value failed to serialize")]
    Refused,
    #[error(
        "no codec reads the value back as it was written; its `Serialize` and `Deserialize` \
         disagree, as with `skip_serializing` or `skip_deserializing`, or it is nested too deeply"
    )]
    Unfaithful,
    #[error(
        "the value has a field that is deserialized but not serialized, which L2 would lose; remove \
         its `#[serde(skip_serializing)]`, cache a type without it, or set `l2 = false`"
    )]
    UnwrittenField,
    #[error(
        "the value differs from its decoded copy by `PartialEq` or `Debug`, as with `#[serde(skip)]` \
         or a `serialize_with` that drops data; cache a type that serializes whole, or set \
         `l2 = false`"
    )]
    Lossy,
}

impl serde::ser::Error for EncodeError {
    fn custom<T: Display>(_message: T) -> Self {
        Self::Refused
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("the stored bytes are not a value of this type in {0:?}")]
    Malformed(Codec),
    #[error("the stored value was written as another type, or is damaged")]
    Changed,
    #[error("the stored value lacks a field that has `#[serde(skip_serializing)]`")]
    UnwrittenField,
}
