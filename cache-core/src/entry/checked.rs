//! Which entries have passed a reader's rules in one call.

use parking_lot::Mutex;

use super::decoded::Entry;
use super::decoded::SharedEntry;
use super::rules::{Required, RulesId};
use crate::runtime::TtlTime;

/// The entries that have passed [`RulesId::PER_CALL`] rules, which cannot remember that themselves.
#[derive(Default)]
pub(crate) struct CheckedEntries(Mutex<Vec<SharedEntry>>);

impl CheckedEntries {
    /// Notes that `entry` has passed the rules `id`, if it is as they require.
    pub(crate) fn check(
        &self,
        entry: &SharedEntry,
        id: RulesId,
        required: Option<Required>,
        now: TtlTime,
    ) {
        if !required.is_some_and(|it| entry.meets(&it, now)) {
            return;
        }
        if id != RulesId::PER_CALL {
            entry.note_passed(id);
        } else if !self.contains(entry) {
            self.0.lock().push(entry.clone());
        }
    }

    pub(super) fn contains(&self, entry: &Entry) -> bool {
        let passed = self.0.lock();
        passed.iter().any(|it| std::ptr::eq(&raw const **it, entry))
    }
}
