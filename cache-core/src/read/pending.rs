//! A write-behind value that the origin does not have yet answers in the place of a load.
//!
//! The store is asked after the claim, and a writer evicts after it has stored its value. So either
//! this sees the value, or the fill that follows is refused.

use super::leader::{FillTarget, Leader};
use super::lookup::UsableEntry;
use super::running::LoadStart;
use crate::entry::{Answer, Verdict};
use crate::instance::{PendingValue, Provenance};
use crate::l2::Unanswered;
use crate::runtime::blocking::may_wait;
use crate::telemetry::{Count, Level};

impl Leader<'_> {
    /// The key's pending value, with which it has filled the cache.
    pub(super) async fn pending_write(&mut self) -> Option<UsableEntry> {
        let (call, instance) = (self.call, &self.call.instance);
        let (l2, start) = (instance.l2.as_ref()?, LoadStart::now(instance));
        if !may_wait() {
            // It cannot ask, so its load may lack a pending write. No other caller is to get that value.
            call.cache.mistakes.report_unseen_pending_writes();
            self.load_alone(start.began);
            return None;
        }
        match call
            .view()
            .find_pending_write(&call.key, call.reader.value_type, &call.budget)
            .await?
        {
            Ok(PendingValue::None) => {}
            Ok(PendingValue::Value(value)) => {
                let as_of = start.began;
                let from = Provenance::without_body(call.reader.owner, as_of);
                let entry = Box::pin(self.fill(Answer::new(Some(value)), &from, start, None)).await;
                return Some(UsableEntry {
                    entry,
                    level: Level::L2,
                    verdict: Verdict::Serve { until: as_of },
                    as_of,
                    judged_at: start.at.ttl,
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
