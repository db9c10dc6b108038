//! An entry as the store keeps it. The manual's page on the architecture has the layout.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, TryGetError};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::lifetime::Times;
use super::owner::Owner;
use crate::config::Codec;
use crate::entry::codec::Payload;
use crate::store::{Key, StampValue, StoreTime};

const MAGIC: [u8; 2] = *b"2L";
const VERSION: u8 = 1;
/// Stands in the place of the codec in a negative entry.
const NEGATIVE: u8 = 0;

/// The most tags that one entry can carry.
pub(crate) const MAX_TAGS: usize = 1000;

/// A stamp as an entry recorded it, before its load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RecordedStamp {
    pub(crate) id: u64,
    pub(crate) revision: u32,
}

impl From<StampValue> for RecordedStamp {
    fn from(value: StampValue) -> Self {
        Self {
            id: value.id,
            revision: value.revision,
        }
    }
}

/// An entry whose value is still encoded.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Envelope {
    pub(crate) times: Times,
    pub(crate) owner: Owner,
    /// The cache's `version` setting.
    pub(crate) version: u32,
    pub(crate) cache_stamp: RecordedStamp,
    pub(crate) tags: Vec<(Arc<str>, RecordedStamp)>,
    /// `None` in a negative entry.
    pub(crate) payload: Option<Payload>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum FormatError {
    #[error("it is not a cache entry")]
    Foreign,
    #[error("it has format version {0}, which this release does not know")]
    Version(u8),
    #[error("it is damaged")]
    Damaged,
    #[error("it was written for another key")]
    Misplaced,
    #[error("its codec is not part of this build")]
    Codec,
}

impl From<TryGetError> for FormatError {
    fn from(_: TryGetError) -> Self {
        Self::Damaged
    }
}

impl Envelope {
    /// `None` if the tags are too many or too long for the format.
    pub(crate) fn encode(&self, namespace: &str, key: &Key) -> Option<Bytes> {
        let value_len = self.payload.as_ref().map_or(0, |it| it.bytes.len());
        let mut out = Vec::with_capacity(128 + value_len);
        out.put_slice(&MAGIC);
        out.put_u8(VERSION);
        out.put_u64(0);
        out.put_u64(key_hash(namespace, key));
        let times = self.times;
        for time in [times.written, times.fresh_until, times.usable_until] {
            out.put_u64(time.as_nanos());
        }
        out.put_u32(times.load_micros);
        out.put_u64(self.owner.0);
        out.put_u32(self.version);
        put_stamp(&mut out, self.cache_stamp);
        out.put_u16(self.tags.len().try_into().ok()?);
        for (name, stamp) in &self.tags {
            put_stamp(&mut out, *stamp);
            out.put_u16(name.len().try_into().ok()?);
            out.put_slice(name.as_bytes());
        }
        match &self.payload {
            None => out.put_u8(NEGATIVE),
            Some(payload) => {
                out.put_u8(payload.codec.id());
                out.put_u64(payload.shape);
                out.put_slice(&payload.bytes);
            }
        }
        let (head, checked) = out.split_at_mut(MAGIC.len() + 1 + 8);
        head[MAGIC.len() + 1..].copy_from_slice(&xxh3_64(checked).to_be_bytes());
        Some(out.into())
    }

    pub(crate) fn decode(
        mut bytes: Bytes,
        namespace: &str,
        key: &Key,
    ) -> Result<Self, FormatError> {
        if !bytes.starts_with(&MAGIC) {
            return Err(FormatError::Foreign);
        }
        bytes.advance(MAGIC.len());
        match bytes.try_get_u8()? {
            VERSION => {}
            other => return Err(FormatError::Version(other)),
        }
        if bytes.try_get_u64()? != xxh3_64(&bytes) {
            return Err(FormatError::Damaged);
        }
        if bytes.try_get_u64()? != key_hash(namespace, key) {
            return Err(FormatError::Misplaced);
        }
        Ok(Self {
            times: Times {
                written: StoreTime::from_nanos(bytes.try_get_u64()?),
                fresh_until: StoreTime::from_nanos(bytes.try_get_u64()?),
                usable_until: StoreTime::from_nanos(bytes.try_get_u64()?),
                load_micros: bytes.try_get_u32()?,
            },
            owner: Owner(bytes.try_get_u64()?),
            version: bytes.try_get_u32()?,
            cache_stamp: get_stamp(&mut bytes)?,
            tags: get_tags(&mut bytes)?,
            payload: get_payload(bytes)?,
        })
    }
}

fn key_hash(namespace: &str, key: &Key) -> u64 {
    xxh3_64_with_seed(key.as_str().as_bytes(), xxh3_64(namespace.as_bytes()))
}

fn put_stamp(out: &mut Vec<u8>, stamp: RecordedStamp) {
    out.put_u64(stamp.id);
    out.put_u32(stamp.revision);
}

fn get_stamp(bytes: &mut Bytes) -> Result<RecordedStamp, FormatError> {
    Ok(RecordedStamp {
        id: bytes.try_get_u64()?,
        revision: bytes.try_get_u32()?,
    })
}

fn get_tags(bytes: &mut Bytes) -> Result<Vec<(Arc<str>, RecordedStamp)>, FormatError> {
    let count = usize::from(bytes.try_get_u16()?);
    if count > MAX_TAGS {
        return Err(FormatError::Damaged);
    }
    let get_tag = |_| {
        let stamp = get_stamp(bytes)?;
        let len = usize::from(bytes.try_get_u16()?);
        let name = bytes.get(..len).and_then(|name| str::from_utf8(name).ok());
        let name = Arc::from(name.ok_or(FormatError::Damaged)?);
        bytes.advance(len);
        Ok((name, stamp))
    };
    (0..count).map(get_tag).collect()
}

fn get_payload(mut bytes: Bytes) -> Result<Option<Payload>, FormatError> {
    Ok(match bytes.try_get_u8()? {
        NEGATIVE => None,
        codec => Some(Payload {
            codec: Codec::from_id(codec).ok_or(FormatError::Codec)?,
            shape: bytes.try_get_u64()?,
            bytes,
        }),
    })
}

#[cfg(test)]
mod tests;
