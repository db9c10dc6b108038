//! The rules of one stamp.

use std::time::Duration;

use super::table::Expiring;
use crate::runtime::{Now, TtlTime};
use crate::store::slot::Claim;
use crate::store::stamp::StampValue;
use crate::store::time::StoreTime;

pub(super) struct Stamp {
    /// `None` after an evict, when only the hold is left.
    value: Option<StampValue>,
    expires: TtlTime,
    /// Until when it is held, on either clock.
    hold: Option<(TtlTime, StoreTime)>,
}

impl Default for Stamp {
    fn default() -> Self {
        Self {
            value: None,
            expires: TtlTime(0),
            hold: None,
        }
    }
}

impl Stamp {
    /// Reads the stamp, which then lasts for at least `ttl`.
    pub(super) fn keep(&mut self, unused_id: u64, ttl: Duration, now: Now) -> StampValue {
        self.expires = self.expires.max(now.ttl + ttl);
        let new = StampValue::new(unused_id, 0, StoreTime::default());
        let held_until = self.hold.map(|(_, until)| until).unwrap_or_default();
        self.value.get_or_insert(new).with_hold(held_until)
    }

    pub(super) fn evict(&mut self) {
        (self.value, self.expires) = (None, TtlTime(0));
    }

    pub(super) fn hold_off(&mut self, until: (TtlTime, StoreTime)) {
        self.evict();
        self.hold = self.hold.max(Some(until));
    }

    /// When the revisions have run out, this evicts.
    pub(super) fn purge(&mut self, time: StoreTime) {
        let purged =
            |it: StampValue| Some(StampValue::new(it.id, it.revision.checked_add(1)?, time));
        self.value = self.value.and_then(purged);
    }
}

impl Expiring for Stamp {
    fn size(&self) -> usize {
        0
    }

    fn age(&mut self, now: Now) -> bool {
        self.value.take_if(|_| self.expires <= now.ttl);
        self.hold
            .take_if(|(until, _)| *until + Claim::LINGER <= now.ttl);
        self.value.is_some() || self.hold.is_some()
    }
}
