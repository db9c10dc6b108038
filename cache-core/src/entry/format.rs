//! An entry as the store keeps it. The manual's page on the architecture has the layout.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, TryGetError};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::dependencies::{DependencyList, FillId, MAX_DEPENDENCIES};
use super::lifetime::Times;
use super::owner::Owner;
use crate::config::Codec;
use crate::entry::codec::Payload;
use crate::store::{Key, StampValue, StoreTime, Stored};

const MAGIC: [u8; 2] = *b"2L";
const PLAIN: u8 = 1;
/// Only an entry with dependencies has this version, so that a release which cannot check them misses.
const WITH_DEPENDENCIES: u8 = 2;
/// Stands in the place of the codec in a negative entry.
const NEGATIVE: u8 = 0;

/// The most tags that one entry can carry.
pub(crate) const MAX_TAGS: usize = 1000;

/// The most that an entry adds to its value, with all its tags and dependencies.
pub(crate) const LONGEST_HEADER: usize = 1 << 20;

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
    pub(crate) dependencies: Option<DependencyList>,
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
    /// `None` if it has a dependency that is not in L2, or more than the format can hold.
    pub(crate) fn encode(&self, namespace: &str, key: &Key) -> Option<Bytes> {
        let value_len = self.payload.as_ref().map_or(0, |it| it.bytes.len());
        let mut out = Vec::with_capacity(128 + value_len);
        out.put_slice(&MAGIC);
        out.put_u8(
            self.dependencies
                .as_ref()
                .map_or(PLAIN, |_| WITH_DEPENDENCIES),
        );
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
            put_name(&mut out, name)?;
        }
        if let Some(list) = &self.dependencies {
            put_dependencies(&mut out, list)?;
        }
        match &self.payload {
            None => out.put_u8(NEGATIVE),
            Some(payload) => {
                out.put_u8(payload.codec.id());
                out.put_u64(payload.shape);
                out.put_slice(&payload.bytes);
            }
        }
        if out.len() - value_len > LONGEST_HEADER {
            return None;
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
        let has_dependencies = match bytes.try_get_u8()? {
            PLAIN => false,
            WITH_DEPENDENCIES => true,
            other => return Err(FormatError::Version(other)),
        };
        if bytes.try_get_u64()? != xxh3_64(&bytes) {
            return Err(FormatError::Damaged);
        }
        if bytes.try_get_u64()? != key_hash(namespace, key) {
            return Err(FormatError::Misplaced);
        }
        let mut envelope = Self {
            times: Times {
                written: StoreTime::from_nanos(bytes.try_get_u64()?),
                fresh_until: StoreTime::from_nanos(bytes.try_get_u64()?),
                usable_until: StoreTime::from_nanos(bytes.try_get_u64()?),
                load_micros: bytes.try_get_u32()?,
                negative: false,
            },
            owner: Owner(bytes.try_get_u64()?),
            version: bytes.try_get_u32()?,
            cache_stamp: get_stamp(&mut bytes)?,
            tags: get_tags(&mut bytes)?,
            dependencies: has_dependencies
                .then(|| get_dependencies(&mut bytes))
                .transpose()?,
            payload: get_payload(bytes)?,
        };
        envelope.times.negative = envelope.payload.is_none();
        Ok(envelope)
    }

    /// That of an encoded entry.
    pub(crate) fn fill_id(bytes: &[u8]) -> Option<FillId> {
        bytes.get(MAGIC.len() + 1..)?.try_get_u64().ok().map(FillId)
    }

    /// Whether its load began before its server lost writes. A strict reader trusts no replay of those.
    pub(crate) fn may_lack_a_lost_write(&self, stored: &Stored, is_strict: bool) -> bool {
        let replayed_before = is_strict.then_some(stored.replayed_before);
        let before = stored.void_before.max(replayed_before.unwrap_or_default());
        before != StoreTime::default() && self.times.written < before + self.times.load_time()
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
    let count = get_count(bytes, MAX_TAGS)?;
    let get_tag = |_| {
        let stamp = get_stamp(bytes)?;
        Ok((get_name(bytes, |name| name.into())?, stamp))
    };
    (0..count).map(get_tag).collect()
}

fn put_dependencies(out: &mut Vec<u8>, list: &DependencyList) -> Option<()> {
    out.put_u8(list.is_strict.into());
    out.put_u16(list.entries.len().try_into().ok()?);
    for (key, fill) in &list.entries {
        out.put_u64(fill.as_ref()?.0);
        put_name(out, key.as_str())?;
    }
    out.put_u16(list.tags.len().try_into().ok()?);
    list.tags.iter().try_for_each(|name| put_name(out, name))
}

fn get_dependencies(bytes: &mut Bytes) -> Result<DependencyList, FormatError> {
    let mut list = DependencyList {
        is_strict: get_flag(bytes)?,
        ..DependencyList::default()
    };
    for _ in 0..get_count(bytes, MAX_DEPENDENCIES)? {
        let fill = Some(FillId(bytes.try_get_u64()?));
        list.entries
            .push((get_name(bytes, |key| Key::new(key))?, fill));
    }
    for _ in 0..get_count(bytes, MAX_DEPENDENCIES)? {
        list.tags.push(get_name(bytes, |name| name.into())?);
    }
    Ok(list)
}

fn get_flag(bytes: &mut Bytes) -> Result<bool, FormatError> {
    match bytes.try_get_u8()? {
        flag @ (0 | 1) => Ok(flag == 1),
        _ => Err(FormatError::Damaged),
    }
}

fn get_count(bytes: &mut Bytes, most: usize) -> Result<usize, FormatError> {
    let count = usize::from(bytes.try_get_u16()?);
    (count <= most).then_some(count).ok_or(FormatError::Damaged)
}

fn put_name(out: &mut Vec<u8>, name: &str) -> Option<()> {
    out.put_u16(name.len().try_into().ok()?);
    out.put_slice(name.as_bytes());
    Some(())
}

fn get_name<T>(bytes: &mut Bytes, own: impl FnOnce(&str) -> T) -> Result<T, FormatError> {
    let len = usize::from(bytes.try_get_u16()?);
    let name = bytes.get(..len).and_then(|name| str::from_utf8(name).ok());
    let name = own(name.ok_or(FormatError::Damaged)?);
    bytes.advance(len);
    Ok(name)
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
