//! The stamp of a group, as the store keeps it.

use super::time::StoreTime;

/// An entry records this before its load, and a reader compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StampValue {
    /// An entry that recorded another id is void.
    pub id: u64,
    /// The number of soft purges. An entry that recorded a lower one is stale.
    pub revision: u32,
    /// When the latest soft purge was made, if `revision` is not zero.
    pub purged_at: StoreTime,
    /// A load that begins before this is not stored.
    pub held_until: StoreTime,
}

impl StampValue {
    /// A stamp as it was read.
    #[must_use]
    pub fn new(id: u64, revision: u32, purged_at: StoreTime) -> Self {
        Self {
            id,
            revision,
            purged_at,
            held_until: StoreTime::default(),
        }
    }

    /// The same stamp, held until then.
    #[must_use]
    pub fn with_hold(mut self, until: StoreTime) -> Self {
        self.held_until = until;
        self
    }
}
