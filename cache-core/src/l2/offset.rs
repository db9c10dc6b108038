//! The distance from this instance's clock to the store's.

use parking_lot::Mutex;

use crate::runtime::TtlTime;
use crate::store::StoreTime;

#[derive(Default)]
pub(crate) struct ClockOffset(Mutex<i128>);

impl ClockOffset {
    /// The store read `time` somewhere between `sent` and `received`. The estimate moves only as far
    /// as that proves it wrong, so a slow round trip does not spoil what a fast one found.
    pub(super) fn observe(&self, time: StoreTime, sent: TtlTime, received: TtlTime) {
        let distance = |here: TtlTime| i128::from(time.as_nanos()) - i128::from(here.0);
        let mut offset = self.0.lock();
        *offset = (*offset).max(distance(received)).min(distance(sent));
    }

    pub(crate) fn store_time(&self, time: TtlTime) -> StoreTime {
        let nanos = (i128::from(time.0) + *self.0.lock()).max(0);
        StoreTime::from_nanos(u64::try_from(nanos).unwrap_or(u64::MAX))
    }
}
