//! What a feed of changes needs from the manager, beside `invalidate`.

use std::time::Duration;

use super::handle::CacheManager;
use crate::instance::TRUSTED_FRACTION;
use crate::store::Target;
use crate::telemetry::{FeedHealth, FeedReporter};

/// Tells apart the sets of instances that hear one another's invalidations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FleetId {
    /// The instance has no store, and no other has this number.
    Alone(u64),
    /// All instances on one store and namespace have this number. It changes only when the store
    /// voids every entry, as after a restart.
    Shared(u64),
}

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

    /// The fleet that this instance's invalidations reach. `None` until it has reached its store.
    #[must_use]
    pub fn fleet_id(&self) -> Option<FleetId> {
        match &self.instance().l2 {
            Some(l2) => l2.subscriber.epoch().map(FleetId::Shared),
            None => Some(FleetId::Alone(self.instance().id.0)),
        }
    }

    /// Whether all that is queued for the store are keys on shards that are out of reach, while the
    /// store as such answers. It takes a round trip to tell.
    pub async fn awaits_only_shards(&self) -> bool {
        let instance = self.instance();
        let is_all_out_of_reach = instance.l2.as_ref().is_some_and(|l2| {
            let is_out_of_reach =
                |it: &Target| matches!(it, Target::Key(key) if !l2.client.session.reaches(key));
            l2.outbox.backlog.all(is_out_of_reach)
        });
        is_all_out_of_reach && instance.hear_all_writes().await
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
