//! Tells whether an invalidation has reached an audited entry.

use crate::entry::{Entry, Stamps, VoidFlag, any_superseded};

#[derive(Clone)]
pub(crate) struct EntryWatch {
    stamps: Stamps,
    /// Set by an invalidation of its key or of a dependency.
    flags: Vec<VoidFlag>,
}

impl EntryWatch {
    /// `key_flag` has watched the key since before the entry was looked up.
    pub(crate) fn new(entry: &Entry, key_flag: &VoidFlag) -> Self {
        let inputs = entry.dependencies().into_iter().map(|it| &it.void);
        Self {
            stamps: entry.stamps().cloned().collect(),
            flags: inputs.chain([key_flag]).cloned().collect(),
        }
    }

    pub(super) fn is_invalidated(&self) -> bool {
        self.flags.iter().any(VoidFlag::is_set) || any_superseded(&self.stamps)
    }
}
