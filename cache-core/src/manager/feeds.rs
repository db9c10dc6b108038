//! What a feed of changes needs from the manager, beside `invalidate`.

use super::handle::CacheManager;
use crate::telemetry::FeedReporter;

impl CacheManager {
    /// Adds a feed to this instance's [health](Self::health) and metrics, for as long as the result
    /// lives. It is for crates such as `cache-postgres`, which invalidate from a log of changes.
    #[must_use]
    pub fn register_feed(&self, name: &str) -> FeedReporter {
        self.0.feeds.register(name)
    }

    /// The namespace that this instance's fleet shares, if the config names one.
    #[must_use]
    pub fn namespace(&self) -> Option<String> {
        let bindings = self.0.bindings.lock();
        bindings.config.namespace_name().map(str::to_owned)
    }
}
