//! Follows the invalidations of an entry's cache, tags and dependencies, without keeping its value.

use super::decoded::Entry;
use super::dependents::VoidFlag;
use super::stamp::{Stamps, any_superseded};

pub(crate) struct Validity {
    stamps: Stamps,
    dependencies: Option<VoidFlag>,
}

impl Validity {
    pub(crate) fn of(entry: &Entry) -> Self {
        Self::with_first_stamps(entry, usize::MAX)
    }

    /// Takes bounded memory, and misses the tags past the first `most` stamps.
    pub(crate) fn with_first_stamps(entry: &Entry, most: usize) -> Self {
        Self {
            stamps: entry.stamps.iter().take(most).cloned().collect(),
            dependencies: entry.dependencies.as_ref().map(|it| it.void.clone()),
        }
    }

    /// As [`Entry::is_superseded`]. An invalidation of the entry's own key does not show here.
    pub(crate) fn has_ended(&self) -> bool {
        any_superseded(&self.stamps) || self.dependencies.as_ref().is_some_and(VoidFlag::is_set)
    }
}
