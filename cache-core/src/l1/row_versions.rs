//! The newest row version that this instance has stored for each key. It guards L1 where there is no
//! L2 to ask.

use indexmap::IndexMap;
use parking_lot::Mutex;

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
    /// Remembers `version` until then, unless it is older than one that is known. Says whether it did.
    pub(crate) fn advance(&self, key: &Key, version: u64, now: TtlTime, until: TtlTime) -> bool {
        let mut known = self.0.lock();
        match known.get(key) {
            Some(newest) if newest.version > version && now < newest.until => return false,
            None if known.len() == CAPACITY => _ = known.drain(..CAPACITY / 4),
            _ => {}
        }
        known.insert(key.clone(), Newest { version, until });
        true
    }
}
