//! What stays the same for as long as a feed runs.

use cache_core::CacheManager;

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
