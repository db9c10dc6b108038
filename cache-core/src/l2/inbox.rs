//! How L2 reaches the rest of its instance.

use crate::store::{Handover, Invalidation, Key, LoadWait};

/// What the fleet's messages reach on this instance.
pub(crate) trait Inbox: Send + Sync {
    /// Applies another instance's write.
    fn receive(&self, invalidations: &[Invalidation]);

    /// Drops from L1 what `invalidations` of this instance's own cover.
    fn drop_covered(&self, invalidations: &mut dyn Iterator<Item = &Invalidation>);

    /// Drops all of L1.
    fn drop_all(&self);

    /// A load of `key` that callers here may be waiting for has ended.
    fn claim_ended(&self, key: &Key, handover: Option<&Handover>);
    fn hear_wait(&self, wait: LoadWait);
}
