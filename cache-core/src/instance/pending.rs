//! What the read path needs to know of write-behind.

use async_trait::async_trait;

use crate::entry::{AnyValue, ValueType};
use crate::l2::{Budget, L2, Unanswered};
use crate::store::Key;

/// Finds a value that was written behind, and that the origin does not have yet.
#[async_trait]
pub(crate) trait PendingValues: Send + Sync {
    async fn find(
        &self,
        l2: &L2,
        key: &Key,
        version: u32,
        value_type: ValueType,
        budget: &Budget,
    ) -> Result<PendingValue, Unanswered>;
}

#[cfg_attr(not(feature = "write-behind"), expect(dead_code))]
pub(crate) enum PendingValue {
    /// The origin has every write.
    None,
    Value(AnyValue),
    /// The origin is behind, by a value that this caller cannot read.
    Unreadable,
}
