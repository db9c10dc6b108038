//! The audit's verdict, for a test.

use std::sync::Arc;

use super::handle::CacheManager;
use crate::audit::Audits;

impl CacheManager {
    #[inline]
    pub(crate) fn audits(&self) -> &Arc<Audits> {
        &self.0.worker.audits
    }

    /// For tests: checks that no audited hit since the last call was stale. With
    /// [`audit`](crate::Settings::audit) at 1, that finds a forgotten evict.
    ///
    /// It waits for no timer: it takes every write to have ended.  A write that began after a stale hit
    /// does not hide that.
    ///
    /// # Panics
    ///
    /// If a hit was stale, naming its cache and function. Also if caches are in use and nothing sets `audit`.
    pub async fn assert_fresh(&self) {
        let readers = self.audits().finish(self.instance()).await;
        let readers: Vec<_> = readers
            .iter()
            .map(|(cache, function)| format!("{function} in the cache {cache:?}"))
            .collect();
        assert!(
            readers.is_empty(),
            "stale hits were served by {}. Look for a write without an evict, or a key that lacks \
             an argument",
            readers.join(", and by "),
        );
        assert!(
            !self.0.bindings.lock().audits_nothing(),
            "no cache is audited: set `audit = 1.0` under `[defaults]`"
        );
    }
}
