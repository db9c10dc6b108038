//! What a feed of changes needs from the manager, beside `invalidate`.

use std::time::Duration;

use super::handle::CacheManager;
use crate::instance::TRUSTED_FRACTION;
use crate::telemetry::{FeedHealth, FeedReporter};

impl CacheManager {
    /// Makes this instance's caches depend on a feed, and adds it to [health](Self::health) and
    /// metrics. It is for crates such as `cache-postgres`, which invalidate from a log of changes.
    ///
    /// The feed is behind until it [reports](FeedReporter::set_complete_until) otherwise.
    #[must_use]
    pub fn register_feed(&self, name: &str) -> FeedReporter {
        self.instance().feeds.register(name)
    }

    /// The lag at which a feed counts as behind, by the shortest `degraded_ttl` in use. A feed should
    /// report several times within it.
    #[must_use]
    pub fn max_feed_lag(&self) -> Duration {
        let (caches, bindings) = (self.instance().caches.all(), self.0.bindings.lock());
        let limits = caches
            .iter()
            .map(|it| bindings.policy(&it.name).degraded_ttl);
        let shortest = limits.fold(bindings.policy("").degraded_ttl, Duration::min);
        shortest.mul_f64(TRUSTED_FRACTION)
    }

    pub(super) fn feed_health(&self) -> Vec<FeedHealth> {
        let feeds = &self.instance().feeds;
        if feeds.is_empty() {
            return Vec::new();
        }
        feeds.health(self.max_feed_lag())
    }

    /// The namespace that this instance's fleet shares, if the config names one.
    #[must_use]
    pub fn namespace(&self) -> Option<String> {
        let bindings = self.0.bindings.lock();
        bindings.config.namespace_name().map(str::to_owned)
    }
}
