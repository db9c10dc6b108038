//! A pending write as bytes. Numbers are big-endian.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | Format version |
//! | 4 | The cache's `version` |
//! | 13 + n | The key: codec (1), shape (8), length (4), bytes |
//! | 13 + n | The value, in the same way. An increment has none |

use bytes::{Buf, BufMut, Bytes};

use crate::config::Codec;
use crate::entry::codec::{DecodeError, Payload};
use crate::store::behind::Part;

const FORMAT: u8 = 1;

pub(crate) struct PendingWrite {
    pub(crate) version: u32,
    pub(crate) key: Payload,
    pub(crate) value: Option<Payload>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum UnreadableWrite {
    #[error("it is stored in format {0}, which this build does not know")]
    Format(u8),
    #[error("it is damaged, or in a codec that this build lacks")]
    Damaged,
    #[error("it was written under `version = {0}`")]
    Version(u32),
    #[error("it is a value where an increment was expected, or the reverse")]
    Kind,
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

impl PendingWrite {
    /// The payloads are within `max_value_bytes`, so their lengths fit.
    pub(crate) fn encode(&self) -> Bytes {
        let mut bytes = vec![FORMAT];
        bytes.put_u32(self.version);
        for payload in std::iter::once(&self.key).chain(&self.value) {
            bytes.put_u8(payload.codec.id());
            bytes.put_u64(payload.shape);
            bytes.put_u32(u32::try_from(payload.bytes.len()).unwrap_or(u32::MAX));
            bytes.put_slice(&payload.bytes);
        }
        bytes.into()
    }

    pub(crate) fn decode(part: &Part) -> Result<Self, UnreadableWrite> {
        let mut bytes = part.bytes.clone();
        match bytes.try_get_u8() {
            Ok(FORMAT) => {
                Self::fields(bytes, part.amount.is_none()).ok_or(UnreadableWrite::Damaged)
            }
            Ok(format) => Err(UnreadableWrite::Format(format)),
            Err(_) => Err(UnreadableWrite::Damaged),
        }
    }

    /// The value, for a cache of this `version`.
    pub(crate) fn value(&self, version: u32) -> Result<&Payload, UnreadableWrite> {
        if self.version != version {
            return Err(UnreadableWrite::Version(self.version));
        }
        self.value.as_ref().ok_or(UnreadableWrite::Kind)
    }

    fn fields(mut bytes: Bytes, has_value: bool) -> Option<Self> {
        let write = Self {
            version: bytes.try_get_u32().ok()?,
            key: payload(&mut bytes)?,
            value: if has_value {
                Some(payload(&mut bytes)?)
            } else {
                None
            },
        };
        bytes.is_empty().then_some(write)
    }
}

fn payload(bytes: &mut Bytes) -> Option<Payload> {
    let codec = Codec::from_id(bytes.try_get_u8().ok()?)?;
    let shape = bytes.try_get_u64().ok()?;
    let length = usize::try_from(bytes.try_get_u32().ok()?).ok()?;
    (length <= bytes.len()).then(|| Payload {
        codec,
        shape,
        bytes: bytes.split_to(length),
    })
}
