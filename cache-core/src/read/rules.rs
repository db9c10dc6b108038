//! Has a caller's [`Rules`] applied to the entries that its read comes across.
//!
//! The rules may borrow the caller's arguments, so the path cannot hold them. It leaves a question
//! here, and the caller answers it in the same poll.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::entry::{Entry, Required, Rules};
use crate::runtime::TtlTime;

type Question = (Arc<Entry>, TtlTime, oneshot::Sender<Option<Required>>);

#[derive(Default)]
pub(super) struct RuleQuestions(Mutex<Vec<Question>>);

impl RuleQuestions {
    pub(super) async fn ask(&self, entry: &Arc<Entry>, now: TtlTime) -> Option<Required> {
        let (reply, required) = oneshot::channel();
        self.0.lock().push((Arc::clone(entry), now, reply));
        required.await.ok()?
    }

    /// Says whether there were any.
    pub(super) fn answer(&self, rules: Rules<'_>) -> bool {
        let questions = std::mem::take(&mut *self.0.lock());
        let any = !questions.is_empty();
        for (entry, now, reply) in questions {
            _ = reply.send(entry.apply_rules(rules, now));
        }
        any
    }
}
