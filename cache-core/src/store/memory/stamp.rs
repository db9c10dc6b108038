//! The rules of one stamp.

use std::time::Duration;

use super::table::Expiring;
use crate::runtime::{Now, TtlTime};
use crate::store::{Claim, StampValue, StoreTime};

#[derive(Default)]
pub(super) struct Stamp {
    /// `None` after an evict, when only the hold is left.
    value: Option<StampValue>,
    expires: TtlTime,
    /// When its hold-off ends: on the clock that expires it, and as the time that readers are given.
    hold: Option<(TtlTime, StoreTime)>,
}

impl Stamp {
    /// Reads the stamp, or creates it with `unused_id`. It then lasts for at least `ttl`.
    pub(super) fn read_or_create(&mut self, unused_id: u64, ttl: Duration, now: Now) -> StampValue {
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

    /// Raises the revision, or evicts the stamp if that would overflow.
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

    fn expire(&mut self, now: Now) -> bool {
        self.value.take_if(|_| self.expires <= now.ttl);
        self.hold
            .take_if(|(until, _)| *until + Claim::LINGER <= now.ttl);
        self.value.is_some() || self.hold.is_some()
    }
}
