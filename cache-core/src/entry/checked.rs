//! Which entries have passed a reader's rules in one call.

use std::sync::Arc;

use parking_lot::Mutex;

use super::decoded::Entry;
use super::rules::{Required, RulesId};
use crate::runtime::TtlTime;

/// The entries that have passed [`RulesId::PER_CALL`] rules, which cannot remember that themselves.
#[derive(Default)]
pub(crate) struct CheckedEntries(Mutex<Vec<Arc<Entry>>>);

impl CheckedEntries {
    /// Notes that `entry` has passed the rules `id`, if it is as they require.
    pub(crate) fn check(
        &self,
        entry: &Arc<Entry>,
        id: RulesId,
        required: Option<Required>,
        now: TtlTime,
    ) {
        if !required.is_some_and(|it| entry.meets(&it, now)) {
            return;
        }
        if id != RulesId::PER_CALL {
            entry.passed_rules.insert(id);
        } else if !self.contains(entry) {
            self.0.lock().push(Arc::clone(entry));
        }
    }

    pub(super) fn contains(&self, entry: &Entry) -> bool {
        let passed = self.0.lock();
        passed.iter().any(|it| std::ptr::eq(&raw const **it, entry))
    }
}
