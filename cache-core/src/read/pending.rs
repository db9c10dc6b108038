//! A write-behind value that the origin does not have yet answers in the place of a load.
//!
//! The store is asked after the claim, and a writer evicts after it has stored its value. So either
//! this sees the value, or the fill that follows is refused.

use super::call::Call;
use super::leader::{FillTarget, Leader};
use super::lookup::UsableEntry;
use super::running::LoadStart;
use crate::entry::{Answer, Verdict};
use crate::instance::{PendingValue, Provenance};
use crate::l2::Unanswered;
use crate::telemetry::{Count, Level};

impl Call {
    /// `None` if the instance has no pending writes to look in.
    pub(super) async fn find_pending_write(&self) -> Option<Result<PendingValue, Unanswered>> {
        let (values, l2) = self
            .instance
            .pending_values
            .zip(self.instance.l2.as_ref())?;
        let (version, value_type) = (self.policy.version, self.reader.value_type);
        Some(
            values
                .find(l2, &self.key, version, value_type, &self.budget)
                .await,
        )
    }
}

impl Leader<'_> {
    /// The key's pending value, with which it has filled the cache.
    pub(super) async fn pending_write(&mut self) -> Option<UsableEntry> {
        let (call, instance) = (self.call, &self.call.instance);
        let (l2, start) = (
            instance
                .l2
                .as_ref()
                .filter(|_| call.view().writes_behind())?,
            LoadStart::now(instance),
        );
        match call.find_pending_write().await? {
            Ok(PendingValue::None) => {}
            Ok(PendingValue::Value(value)) => {
                let as_of = start.began;
                let from = Provenance::without_body(call.reader.owner, as_of);
                let entry = Box::pin(self.fill(Answer::new(Some(value)), from, start)).await;
                return Some(UsableEntry {
                    entry,
                    level: Level::L2,
                    verdict: Verdict::Serve,
                    as_of,
                });
            }
            Ok(PendingValue::Unreadable) => {
                call.cache.counters.add(Count::Unreadable);
                Box::pin(self.release_claim()).await;
                self.target = FillTarget::Nowhere;
            }
            // The origin's answer may be behind. L1 has it only for as long as the store is down.
            Err(unanswered) => {
                if !matches!(unanswered, Unanswered::Skipped) {
                    call.cache.counters.add(Count::StoreError);
                }
                let to_l1 = !matches!(self.target, FillTarget::Nowhere)
                    && l2.heartbeat.clear_on_recovery(&call.cache.group);
                self.target = if to_l1 {
                    FillTarget::L1
                } else {
                    FillTarget::Nowhere
                };
            }
        }
        None
    }
}
