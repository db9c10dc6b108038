//! What a stored entry says of itself, for a tool that does not have the value's type.

use std::sync::Arc;
use std::time::Duration;

use bytes::Buf;

use super::format::{Envelope, RecordedStamp, Standing, ValueBytes, get_payload};
use crate::config::Codec;
use crate::store::{Group, Key, StampValue, StoreTime, Stored};

/// All of an entry but its value.
#[derive(Clone, Debug)]
pub struct EntrySummary {
    /// When it was made.
    pub written: StoreTime,
    /// When it becomes stale, unless it is purged before.
    pub fresh_until: StoreTime,
    /// When it may no longer be served even as stale.
    pub usable_until: StoreTime,
    /// How long its load took.
    pub load_time: Duration,
    /// The cache's `version` setting.
    pub version: u32,
    /// The codec, unless that is encrypted, and the length of its value. `None` in a negative entry.
    pub value: Option<(Option<Codec>, usize)>,
    /// The stamps that it recorded, of its cache and then of its tags. Only id and revision are set.
    pub stamps: Vec<(Group, StampValue)>,
    /// Tells it from every other entry of its key.
    pub checksum: Option<u64>,
    /// The entries that it was made from, each with its checksum.
    pub depends_on: Vec<(Key, Option<u64>)>,
    /// Whether its load began before its server lost writes.
    pub may_lack_a_lost_write: bool,
}

impl EntrySummary {
    /// How many leading bytes [`Self::cache_stamp_id`] needs.
    pub const START_LEN: usize = 67;

    /// Reads the entry that was found under `key`, in the namespace with this escaped name.
    ///
    /// # Errors
    ///
    /// If the bytes are no entry of that key. The text says why.
    pub fn read(stored: &Stored, namespace: &str, key: &Key) -> Result<Self, String> {
        let decoded = Envelope::decode_without_payload(&stored.bytes, namespace, key);
        let (envelope, bytes) = decoded.map_err(|cause| cause.to_string())?;
        let payload = match bytes {
            _ if envelope.times.negative => None,
            ValueBytes::Encrypted(bytes) => Some((None, bytes.len())),
            ValueBytes::Clear(bytes) => {
                let payload = get_payload(bytes).map_err(|cause| cause.to_string())?;
                Some((Some(payload.codec), payload.bytes.len()))
            }
        };
        let value = |it: RecordedStamp| StampValue::new(it.id, it.revision, StoreTime::default());
        let cache = (
            Group::Cache(key.cache().into()),
            value(envelope.cache_stamp),
        );
        let tags = envelope.tags.iter();
        let tags = tags.map(|(name, stamp)| (Group::Tag(Arc::clone(name)), value(*stamp)));
        let list = envelope.dependencies.as_ref();
        let inputs = list.iter().flat_map(|it| &it.entries);
        Ok(Self {
            written: envelope.times.written,
            fresh_until: envelope.times.fresh_until,
            usable_until: envelope.times.usable_until,
            load_time: envelope.times.load_time(),
            version: envelope.version,
            value: payload,
            stamps: [cache].into_iter().chain(tags).collect(),
            checksum: Envelope::fill_id(&stored.bytes).map(|it| it.0),
            depends_on: inputs
                .map(|(key, fill)| (key.clone(), fill.map(|it| it.0)))
                .collect(),
            may_lack_a_lost_write: envelope
                .times
                .may_lack_a_lost_write(stored, list.is_some_and(|it| it.is_strict)),
        })
    }

    /// Compares its stamps with those that are `in_force`, and says whether a soft purge has reached it.
    ///
    /// # Errors
    ///
    /// The first of its groups that has been evicted.
    pub fn is_purged(&self, in_force: &[Option<StampValue>]) -> Result<bool, &Group> {
        let mut is_purged = false;
        for ((group, then), now) in self.stamps.iter().zip(in_force) {
            match now.map(|now| RecordedStamp::from(*then).standing(now, self.written)) {
                Some(Standing::Valid) => {}
                Some(Standing::Purged(_)) => is_purged = true,
                Some(Standing::Evicted) | None => return Err(group),
            }
        }
        Ok(is_purged)
    }

    /// The id of the cache's stamp, from the start of an entry. `None` if no entry starts like that.
    #[must_use]
    pub fn cache_stamp_id(start: &[u8]) -> Option<u64> {
        let mut id = start.get(Self::START_LEN - size_of::<u64>()..)?;
        id.try_get_u64().ok().filter(|_| start.starts_with(b"2L"))
    }
}
