//! What the read path needs to know of a transaction.

use std::any::Any;

use crate::entry::{Entry, SharedEntry};
use crate::store::{InstanceId, Key};

/// The writes of the transactions around a caller.
pub(crate) trait Uncommitted: Any + Send + Sync {
    /// Whether one of them has not ended.
    fn is_open(&self) -> bool;

    /// Their latest write to `key`, if they have made one.
    fn write_to(&self, instance: InstanceId, key: &Key) -> Option<UncommittedWrite>;

    /// Whether they have invalidated the cache of `entry`, one of its tags or one of its dependencies.
    fn covers(&self, instance: InstanceId, entry: &Entry) -> bool;
}

pub(crate) enum UncommittedWrite {
    Put(SharedEntry),
    Evict,
}
