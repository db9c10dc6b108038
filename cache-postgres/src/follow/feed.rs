//! What stays the same for as long as a feed runs.

use std::sync::Arc;

use cache_core::{CacheManager, State};

use super::report::Report;
use crate::follower::Follower;
use crate::setup::FeedName;
use crate::table::Table;
use crate::wire::Server;

pub(crate) struct Feed {
    pub(crate) name: FeedName,
    pub(crate) server: Arc<Server>,
    pub(crate) tables: Vec<Table>,
    /// With one, the feed has no `tables` of its own, and follows all that it can.
    pub(crate) follower: Option<Arc<dyn Follower>>,
    pub(crate) caches: CacheManager,
    pub(crate) report: Report,
}

impl Feed {
    /// Whether the manager has been shut down.
    pub(super) fn is_closed(&self) -> bool {
        self.caches.health().state() == State::Closed
    }
}
