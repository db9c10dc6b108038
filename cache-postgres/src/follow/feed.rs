//! What stays the same for as long as a feed runs.

use cache_core::{CacheManager, State};

use super::report::Report;
use crate::setup::FeedName;
use crate::table::Table;
use crate::wire::Server;

pub(crate) struct Feed {
    pub(crate) name: FeedName,
    pub(crate) server: Server,
    pub(crate) tables: Vec<Table>,
    pub(crate) caches: CacheManager,
    pub(crate) report: Report,
}

impl Feed {
    /// Whether the manager has been shut down.
    pub(super) fn is_closed(&self) -> bool {
        self.caches.health().state() == State::Closed
    }
}
