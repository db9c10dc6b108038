//! An entry as the store keeps it. The manual's page on the architecture has the layout.

mod earlier;

use std::num::NonZeroU32;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, TryGetError};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::dependencies::{DependencyList, FillId, MAX_DEPENDENCIES};
use super::encryption::{Content, Keyring, Place, Undecryptable};
use super::owner::Owner;
use super::times::Times;
use crate::config::Codec;
use crate::entry::codec::Payload;
use crate::store::{Key, StampValue, StoreTime, Stored};

const MAGIC: [u8; 2] = *b"2L";
const VERSION: u8 = 3;

/// The flags. A reader that meets any other has a miss, so a new flag can announce a new field.
const NEGATIVE: u8 = 1;
const OWN_TTL: u8 = 1 << 1;
const UNLISTED_READS: u8 = 1 << 2;
const DEPENDENCIES: u8 = 1 << 3;
const ENCRYPTED: u8 = 1 << 4;
const KNOWN_FLAGS: u8 = NEGATIVE | OWN_TTL | UNLISTED_READS | DEPENDENCIES | ENCRYPTED;

/// Where the checksum ends, and what it covers begins.
const CHECKED_FROM: usize = MAGIC.len() + 1 + size_of::<u64>();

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

/// What has become of an entry through one of its stamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Valid,
    /// A soft purge has made it stale, at this time or later.
    Purged(StoreTime),
    Evicted,
}

impl RecordedStamp {
    /// Compares it with the stamp that is `in_force`, for an entry that was `written` then.
    pub(crate) fn standing(self, in_force: StampValue, written: StoreTime) -> Standing {
        match in_force
            .revision
            .checked_sub(self.revision)
            .filter(|_| in_force.id == self.id)
        {
            None => Standing::Evicted,
            Some(0) => Standing::Valid,
            Some(1) => Standing::Purged(in_force.purged_at),
            // A stamp tells only of its latest purge.
            Some(_) => Standing::Purged(written),
        }
    }
}

impl From<StampValue> for RecordedStamp {
    fn from(value: StampValue) -> Self {
        Self {
            id: value.id,
            revision: value.revision,
        }
    }
}

/// The start of an entry, up to the end of its tags. It tells whether the entry is still valid.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) fill: FillId,
    pub(crate) times: Times,
    owner: Owner,
    /// The cache's `version` setting.
    pub(crate) version: u32,
    pub(crate) cache_stamp: RecordedStamp,
    pub(crate) tags: Vec<(Arc<str>, RecordedStamp)>,
    has_dependencies: bool,
    is_encrypted: bool,
    format: u8,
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
    #[error("it has a flag that this release does not know")]
    Flag,
    #[error("it is cut short")]
    CutShort,
    #[error("it is damaged")]
    Damaged,
    #[error("it was written for another key")]
    Misplaced,
    #[error("its codec is not part of this build")]
    Codec,
    #[error("it is in clear text, and this instance encrypts")]
    ClearText,
    #[error(transparent)]
    Undecryptable(#[from] Undecryptable),
}

/// What follows the dependencies of an entry.
pub(super) enum ValueBytes {
    Clear(Bytes),
    Encrypted(Bytes),
}

impl From<TryGetError> for FormatError {
    fn from(_: TryGetError) -> Self {
        Self::CutShort
    }
}

impl Envelope {
    /// `None` if it has a dependency that is not in L2, or more than the format can hold.
    pub(crate) fn encode(
        &self,
        namespace: &str,
        key: &Key,
        keyring: Option<&Keyring>,
    ) -> Option<Bytes> {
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
        for hash in [self.owner.order, self.owner.function] {
            out.put_u32(hash.map_or(0, NonZeroU32::get));
        }
        out.put_u32(self.version);
        put_stamp(&mut out, self.cache_stamp);
        out.put_u8(self.flags() | keyring.map_or(0, |_| ENCRYPTED));
        out.put_u16(self.tags.len().try_into().ok()?);
        for (name, stamp) in &self.tags {
            put_stamp(&mut out, *stamp);
            put_name(&mut out, name)?;
        }
        if let Some(list) = &self.dependencies {
            put_dependencies(&mut out, list)?;
        }
        let value_from = out.len();
        if let Some(payload) = &self.payload {
            out.put_u8(payload.codec.id());
            out.put_u64(payload.shape);
            out.put_slice(&payload.bytes);
        }
        // A negative entry has nothing to hide, but could be forged.
        if let Some(keyring) = keyring {
            let (content, clear) = (
                Content::Entry(&out[CHECKED_FROM..value_from]),
                &out[value_from..],
            );
            let encrypted = keyring.encrypt(
                Place {
                    content,
                    namespace,
                    key,
                },
                clear,
            )?;
            out.truncate(value_from);
            out.put_slice(&encrypted);
        }
        if out.len() - value_len > LONGEST_HEADER {
            return None;
        }
        let (head, checked) = out.split_at_mut(CHECKED_FROM);
        head[MAGIC.len() + 1..].copy_from_slice(&xxh3_64(checked).to_be_bytes());
        Some(out.into())
    }

    pub(crate) fn decode(
        whole: &Bytes,
        namespace: &str,
        key: &Key,
        keyring: Option<&Keyring>,
    ) -> Result<Self, FormatError> {
        let (mut envelope, value) = Self::decode_without_payload(whole, namespace, key)?;
        let value = match (value, keyring) {
            (ValueBytes::Clear(bytes), None) => bytes,
            (ValueBytes::Clear(_), Some(_)) => return Err(FormatError::ClearText),
            (ValueBytes::Encrypted(_), None) => return Err(Undecryptable::NoKeys.into()),
            (ValueBytes::Encrypted(bytes), Some(keyring)) => {
                let content = Content::Entry(&whole[CHECKED_FROM..whole.len() - bytes.len()]);
                keyring
                    .decrypt(
                        Place {
                            content,
                            namespace,
                            key,
                        },
                        &bytes,
                    )?
                    .into()
            }
        };
        if !envelope.times.negative {
            envelope.payload = Some(get_payload(value)?);
        }
        Ok(envelope)
    }

    /// All that can be read of an entry without a keyring.
    #[inline]
    pub(super) fn decode_without_payload(
        whole: &Bytes,
        namespace: &str,
        key: &Key,
    ) -> Result<(Self, ValueBytes), FormatError> {
        let mut bytes = whole.clone();
        let header = Header::decode(&mut bytes, namespace, key);
        if !matches!(header, Err(FormatError::Foreign | FormatError::Version(_)))
            && Self::fill_id(whole) != whole.get(CHECKED_FROM..).map(|it| FillId(xxh3_64(it)))
        {
            return Err(FormatError::Damaged);
        }
        let mut header = header?;
        let dependencies = header
            .has_dependencies
            .then(|| get_dependencies(&mut bytes))
            .transpose()?;
        if header.format != VERSION {
            header.times.negative = earlier::is_negative(&bytes)?;
        }
        let envelope = Self {
            times: header.times,
            owner: header.owner,
            version: header.version,
            cache_stamp: header.cache_stamp,
            tags: header.tags,
            dependencies,
            payload: None,
        };
        let value = if header.is_encrypted {
            ValueBytes::Encrypted(bytes)
        } else {
            ValueBytes::Clear(bytes)
        };
        Ok((envelope, value))
    }

    /// The checksum in the header of an encoded entry.
    pub(crate) fn fill_id(bytes: &[u8]) -> Option<FillId> {
        bytes.get(MAGIC.len() + 1..)?.try_get_u64().ok().map(FillId)
    }

    /// The [fingerprint](Stored::fingerprint) of the entry that was stored at `key` with this checksum.
    pub(crate) fn fingerprint(FillId(checksum): FillId, namespace: &str, key: &Key) -> Bytes {
        let (checksum, key) = (
            checksum.to_be_bytes(),
            key_hash(namespace, key).to_be_bytes(),
        );
        let mut start = [&MAGIC[..], &[VERSION], &checksum, &key].concat();
        start.truncate(Stored::FINGERPRINT_LEN);
        start.into()
    }

    fn flags(&self) -> u8 {
        let flags = [
            (NEGATIVE, self.payload.is_none()),
            (OWN_TTL, self.times.has_own_ttl),
            (UNLISTED_READS, self.times.has_unlisted_reads),
            (DEPENDENCIES, self.dependencies.is_some()),
        ];
        flags.into_iter().filter(|it| it.1).map(|it| it.0).sum()
    }
}

impl Header {
    /// Takes the header off `bytes`, which need not hold the rest of the entry. So it cannot verify
    /// the checksum.
    pub(crate) fn decode(
        bytes: &mut Bytes,
        namespace: &str,
        key: &Key,
    ) -> Result<Self, FormatError> {
        if !bytes.starts_with(&MAGIC) {
            return Err(FormatError::Foreign);
        }
        bytes.advance(MAGIC.len());
        let format = bytes.try_get_u8()?;
        if !(1..=VERSION).contains(&format) {
            return Err(FormatError::Version(format));
        }
        let fill = FillId(bytes.try_get_u64()?);
        if bytes.try_get_u64()? != key_hash(namespace, key) {
            return Err(FormatError::Misplaced);
        }
        let mut times = Times {
            written: StoreTime::from_nanos(bytes.try_get_u64()?),
            fresh_until: StoreTime::from_nanos(bytes.try_get_u64()?),
            usable_until: StoreTime::from_nanos(bytes.try_get_u64()?),
            load_micros: bytes.try_get_u32()?,
            negative: false,
            has_own_ttl: false,
            has_unlisted_reads: false,
        };
        let mut owner = Owner {
            order: NonZeroU32::new(bytes.try_get_u32()?),
            function: NonZeroU32::new(bytes.try_get_u32()?),
            names: 0,
        };
        let (version, cache_stamp) = (bytes.try_get_u32()?, get_stamp(bytes)?);
        let flags = (format == VERSION)
            .then(|| bytes.try_get_u8())
            .transpose()?;
        let tags = get_tags(bytes)?;
        let has_dependencies = match flags {
            Some(flags) if flags & !KNOWN_FLAGS != 0 => return Err(FormatError::Flag),
            Some(flags) => {
                times.negative = flags & NEGATIVE != 0;
                times.has_own_ttl = flags & OWN_TTL != 0;
                times.has_unlisted_reads = flags & UNLISTED_READS != 0;
                flags & DEPENDENCIES != 0
            }
            None => {
                earlier::unpack(&mut times, &mut owner);
                let has_dependencies = format == earlier::WITH_DEPENDENCIES;
                times.negative = !has_dependencies && earlier::is_negative(bytes)?;
                has_dependencies
            }
        };
        Ok(Self {
            fill,
            times,
            owner,
            version,
            cache_stamp,
            tags,
            has_dependencies,
            is_encrypted: flags.is_some_and(|it| it & ENCRYPTED != 0),
            format,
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
    let name = bytes.get(..len).ok_or(FormatError::CutShort)?;
    let name = own(str::from_utf8(name).map_err(|_| FormatError::Damaged)?);
    bytes.advance(len);
    Ok(name)
}

pub(super) fn get_payload(mut bytes: Bytes) -> Result<Payload, FormatError> {
    Ok(Payload {
        codec: Codec::from_id(bytes.try_get_u8()?).ok_or(FormatError::Codec)?,
        shape: bytes.try_get_u64()?,
        bytes,
    })
}

#[cfg(test)]
mod tests;
