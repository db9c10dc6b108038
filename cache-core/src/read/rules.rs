//! Has a caller's [`Rules`] applied to the entries that its read comes across.
//!
//! The rules may borrow the caller's arguments, so the path cannot hold them. It leaves a question
//! here, and the caller answers it in the same poll.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::entry::{CheckedEntries, DeclaredRules, Required, Rules, RulesId, SharedEntry};
use crate::runtime::TtlTime;

/// What a call carries if its caller or its cache's declaration has rules.
#[derive(Default)]
pub(super) struct CallRules {
    /// Whether the caller has rules of its own, which the path must ask it to apply.
    pub(super) has_own: bool,
    /// `None` unless it has.
    pub(super) questions: Option<Arc<RuleQuestions>>,
    pub(super) declared: Option<DeclaredRules>,
    pub(super) checked: CheckedEntries,
}

impl CallRules {
    /// Applies the rules `id` to `entry`. That comes before it is judged.
    pub(super) async fn check(&self, entry: &SharedEntry, id: RulesId, now: TtlTime) {
        let mut required = match &self.questions {
            Some(questions) => questions.ask(entry, now).await,
            None => Some(Required::NOTHING),
        };
        if let Some(declared) = &self.declared {
            let declared = entry.apply_rules(&|it| declared.required(it), now);
            required = required
                .zip(declared)
                .map(|(own, declared)| own.and(declared));
        }
        self.checked.check(entry, id, required, now);
    }
}

type Question = (SharedEntry, TtlTime, oneshot::Sender<Option<Required>>);

#[derive(Default)]
pub(super) struct RuleQuestions(Mutex<Vec<Question>>);

impl RuleQuestions {
    pub(super) async fn ask(&self, entry: &SharedEntry, now: TtlTime) -> Option<Required> {
        let (reply, required) = oneshot::channel();
        self.0.lock().push((entry.clone(), now, reply));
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
