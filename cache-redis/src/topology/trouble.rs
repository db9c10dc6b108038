//! Notices a Redis that answers, and is short of memory in a way that harms the cache.

use std::time::{Duration, Instant};

use cache_core::store::StoreError;
use parking_lot::Mutex;

use super::identity::info_field;
use crate::error::{out_of_memory, refused};

/// How long after its last sign a trouble is still reported.
const LASTS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Trouble(Mutex<Option<(StoreError, Instant)>>);

impl Trouble {
    pub(crate) fn get(&self) -> Option<StoreError> {
        let latest = self.0.lock().clone();
        latest.filter(|(_, at)| at.elapsed() < LASTS).map(|it| it.0)
    }

    /// Gives the error for a request that Redis had no room for.
    pub(crate) fn note_out_of_memory(&self) -> StoreError {
        self.note(out_of_memory());
        out_of_memory()
    }

    fn note(&self, error: StoreError) {
        *self.0.lock() = Some((error, Instant::now()));
    }

    /// Looks at a primary's `INFO`. `evicted` is how many keys it had evicted at the last look.
    pub(super) fn check(&self, info: &str, evicted: &mut Option<u64>) {
        let now = info_field(info, "evicted_keys").and_then(|it| it.parse().ok());
        let is_evicting = std::mem::replace(evicted, now).is_some_and(|before| Some(before) < now);
        if let Some(policy @ ("allkeys-random" | "volatile-random")) =
            info_field(info, "maxmemory_policy")
            && is_evicting
        {
            self.note(refused(format!(
                "Redis is full, and `maxmemory-policy {policy}` also evicts the keys on which a whole \
                 cache or namespace depends; use `volatile-lru`"
            )));
        }
    }
}
