//! The newest row version that this instance has stored for each key. It guards L1 where there is no
//! L2 to ask.

use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::entry::Entry;
use crate::runtime::TtlTime;
use crate::store::Key;

/// Past this, the quarter that came first is forgotten.
const CAPACITY: usize = 16_384;

#[derive(Default)]
pub(crate) struct RowVersions(Mutex<IndexMap<Key, Newest, foldhash::fast::RandomState>>);

struct Newest {
    version: u64,
    until: TtlTime,
}

impl RowVersions {
    /// Remembers that `entry` has `version`, unless a newer one is known. Says whether it did.
    pub(crate) fn advance(&self, key: &Key, entry: &Entry, version: u64, now: TtlTime) -> bool {
        let mut known = self.0.lock();
        match known.get(key) {
            Some(newest) if newest.version > version && now < newest.until => return false,
            None if known.len() == CAPACITY => _ = known.drain(..CAPACITY / 4),
            _ => {}
        }
        let newest = Newest {
            version,
            until: now + entry.lifetime.usable_for(now),
        };
        known.insert(key.clone(), newest);
        true
    }

    pub(crate) fn are_in_use(&self) -> bool {
        !self.0.lock().is_empty()
    }
}
