//! The rules of one stamp.

use std::time::Duration;

use super::table::Perishable;
use crate::clock::{Moment, Now};
use crate::store::{StampValue, StoreTime};

pub(super) struct Stamp {
    value: StampValue,
    expires: Moment,
}

impl Stamp {
    pub(super) fn new(id: u64, now: Now) -> Self {
        Self {
            value: StampValue::new(id, 0, StoreTime::default()),
            expires: now.moment,
        }
    }

    /// Reads the stamp, which then lasts for at least `ttl`.
    pub(super) fn keep(&mut self, ttl: Duration, now: Now) -> StampValue {
        self.expires = self.expires.max(now.moment + ttl);
        self.value
    }

    /// `None` when the revisions have run out: the stamp must then go, which voids its entries.
    pub(super) fn purged(mut self, time: StoreTime) -> Option<Self> {
        self.value.revision = self.value.revision.checked_add(1)?;
        self.value.purged_at = time;
        Some(self)
    }
}

impl Perishable for Stamp {
    fn size(&self) -> usize {
        0
    }

    fn age(&mut self, now: Now) -> bool {
        now.moment < self.expires
    }
}
