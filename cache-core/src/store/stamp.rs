//! The stamp of a group, as the store keeps it.

use super::constructors::constructors;
use super::time::StoreTime;

/// A group's stamp. An entry records it as it was before the load, and a reader compares that with
/// the current one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StampValue {
    /// An entry that recorded another id is invalid.
    pub id: u64,
    /// The number of soft purges. An entry that recorded a lower one is stale.
    pub revision: u32,
    /// When the latest soft purge was made, if `revision` is not zero.
    pub purged_at: StoreTime,
    /// A load that begins before this is not stored.
    pub held_until: StoreTime,
}

impl StampValue {
    /// The same stamp, held until then.
    #[must_use]
    pub fn with_hold(mut self, until: StoreTime) -> Self {
        self.held_until = until;
        self
    }
}

constructors! {
    /// A stamp as it was read.
    StampValue::new(id: u64, revision: u32, purged_at: StoreTime)
        { held_until: StoreTime::default() };
}
