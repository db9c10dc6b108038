//! What the database queries of one body say that its values depend on.

use std::sync::Arc;

use crate::runtime::DetachedTasks;
use crate::store::{Group, Key};

/// The dependencies are tags, which a feed evicts when the rows behind them change.
#[derive(Clone, Default)]
pub(crate) struct Queries {
    /// The tags of every value that the body gives.
    pub(crate) shared: foldhash::HashSet<Group>,
    /// In a batch, the further tags of single keys.
    pub(crate) by_key: foldhash::HashMap<Key, Vec<Group>>,
    /// Why the values are for their own caller alone.
    pub(crate) private: Option<Arc<str>>,
    /// Whether a query has run, so that later ones may have been made from its rows.
    pub(crate) has_rows: bool,
    /// The tasks that find tags after their queries have run, while the body and its caller go on.
    pub(crate) deferred: Option<Arc<DetachedTasks>>,
    /// How many queries have yet to get their tags in that way.
    pub(crate) unrecorded: usize,
}

impl Queries {
    /// Why the values are not to be stored or shared, if there is a cause.
    pub(crate) fn refusal(&self) -> Option<&str> {
        const OPEN: &str = "one of its queries was cancelled, outlived the function or ran into \
            `load_timeout`; await each query, and drop its stream of rows, inside the function";
        let open = (self.unrecorded > 0).then_some(OPEN);
        self.private.as_deref().or(open)
    }

    pub(crate) fn tags_of(&self, key: &Key) -> impl Iterator<Item = Group> {
        let own = self.by_key.get(key).into_iter().flatten();
        self.shared.iter().chain(own).cloned()
    }

    /// The most tags that one value has.
    pub(crate) fn most_tags(&self) -> usize {
        self.shared.len() + self.by_key.values().map(Vec::len).max().unwrap_or(0)
    }
}
