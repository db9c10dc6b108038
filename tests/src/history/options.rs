//! The optional features that a fleet has turned on, in all of its caches.

use std::time::Duration;

use cache_core::Settings;
use fastrand::Rng;

use super::model::Instance;
use super::workload::{chance, pick};

/// The default has none.
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The setting of that name.
    pub stale_while_revalidate: Option<Duration>,
    /// The setting of that name.
    pub stale_if_error: Option<Duration>,
    /// The setting of that name.
    pub early_refresh: Option<f64>,
    /// The setting of that name.
    pub idle_ttl: Option<Duration>,
    /// The setting of that name.
    pub load_timeout: Option<Duration>,
    /// The setting of that name.
    pub max_concurrent_loads: Option<u64>,
    /// A rolling deploy: every other instance has another `version`.
    pub two_versions: bool,
    /// The tagged caches learn their tags from the result.
    pub tags_from_result: bool,
    /// Items are stored with their `row_version`.
    pub row_versions: bool,
    /// Loads read a replica that lags, so every write must hold off fills.
    pub lagging_replica: bool,
    /// The setting of that name. Writers then name only `roles`, and `can` has no tag.
    pub follow_nested: bool,
    /// The setting of that name. A value names the call that made it, so audits differ and evict.
    pub audit: Option<f64>,
}

impl Options {
    pub(super) fn draw(rng: &mut Rng) -> Self {
        let mut span = |percent, millis: &[u64]| {
            chance(rng, percent).then(|| Duration::from_millis(pick(rng, millis)))
        };
        Self {
            stale_while_revalidate: span(40, &[1_000, 60_000]),
            stale_if_error: span(35, &[1_000, 60_000]),
            idle_ttl: span(15, &[500, 3_000]),
            load_timeout: span(20, &[20, 200, 2_000]),
            // So high that hits refresh all the time.
            early_refresh: chance(rng, 20).then(|| pick(rng, &[20.0, 100.0])),
            max_concurrent_loads: chance(rng, 30).then(|| rng.u64(1..=2)),
            two_versions: chance(rng, 15),
            tags_from_result: chance(rng, 35),
            row_versions: chance(rng, 45),
            lagging_replica: chance(rng, 15),
            follow_nested: chance(rng, 70),
            audit: chance(rng, 12).then(|| pick(rng, &[0.3, 1.0])),
        }
    }

    /// Whether a value may be served past its freshness.
    pub(super) fn serves_stale(&self) -> bool {
        self.stale_while_revalidate.is_some() || self.stale_if_error.is_some()
    }

    pub(super) fn version(&self, instance: Instance) -> u32 {
        if self.two_versions { instance.0 % 2 } else { 0 }
    }

    pub(super) fn settings(&self, instance: Instance) -> Settings {
        Settings::new()
            .stale_while_revalidate(self.stale_while_revalidate)
            .stale_if_error(self.stale_if_error)
            .early_refresh(self.early_refresh)
            .idle_ttl(self.idle_ttl)
            .load_timeout(self.load_timeout)
            .max_concurrent_loads(self.max_concurrent_loads)
            .follow_nested(self.follow_nested)
            .audit(self.audit)
            .version(self.version(instance))
    }
}
