//! Gives the read path the value that is pending for a key.

use async_trait::async_trait;

use super::encrypted::decrypt_write;
use super::format::PendingWrite;
use crate::entry::ValueType;
use crate::instance::{PendingValue, PendingValues};
use crate::l2::{Budget, L2, Unanswered};
use crate::store::Key;

/// The pending values in an instance's store.
pub(crate) struct StoredValues;

#[async_trait]
impl PendingValues for StoredValues {
    async fn find(
        &self,
        l2: &L2,
        key: &Key,
        version: u32,
        value_type: ValueType,
        budget: &Budget,
    ) -> Result<PendingValue, Unanswered> {
        let Some(store) = l2.client.session.pending_writes() else {
            return Ok(PendingValue::None);
        };
        let mut pending = l2.client.call(budget, store.pending(key)).await?;
        // Increments are added to what a load gives, and do not stand in for it.
        let Some(latest) = pending.parts.last_mut().filter(|it| it.amount.is_none()) else {
            return Ok(PendingValue::None);
        };
        if decrypt_write(l2, key, latest).is_err() {
            return Ok(PendingValue::Unreadable);
        }
        let value = PendingWrite::decode(latest)
            .and_then(|write| Ok(value_type.decode(write.value(version)?)?.0));
        Ok(value.map_or(PendingValue::Unreadable, PendingValue::Value))
    }
}
