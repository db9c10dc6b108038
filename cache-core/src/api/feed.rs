//! Lets a feed look at invalidations before it applies them.

use super::invalidate::Invalidate;
use crate::instance::Delivery;
use crate::manager::CacheManager;
use crate::store::Invalidation;
use crate::write;
use crate::write::{When, WritePlan};

impl Invalidate {
    /// What it lists, without applying it. It is for a [feed](CacheManager::register_feed) that may
    /// put a clear in the place of some.
    #[must_use]
    pub fn into_invalidations(self) -> Vec<Invalidation> {
        self.invalidations().collect()
    }
}

impl CacheManager {
    /// Applies, as one message, the invalidations of changes that were committed earlier.
    pub async fn apply_invalidations(&self, invalidations: Vec<Invalidation>) -> Delivery {
        let mut plan = WritePlan::new(self.instance());
        plan.note_earlier_commit();
        for invalidation in invalidations {
            plan.invalidate(invalidation, When::After);
        }
        write::apply(plan).await
    }
}
