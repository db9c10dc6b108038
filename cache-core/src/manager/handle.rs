//! The manager: an application's handle on its instance.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::bindings::Bindings;
use super::sites::{SiteId, Sites};
use super::worker::Worker;
use crate::config::{Config, ConfigError, Policy, Settings};
use crate::entry::key;
use crate::instance::{Binding, CacheState, Delivery, Instance, ReadSite};
use crate::telemetry::{CacheStats, Health, State, Stats, TagStats};

/// All the caches of one instance. Clones are cheap and share it.
///
/// Dropping the last clone finishes pending work in the background, then ends the instance's task
/// and connections. Call [`shutdown`](Self::shutdown) to wait for that.
#[derive(Clone)]
pub struct CacheManager(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) instance: Arc<Instance>,
    pub(super) bindings: Mutex<Bindings>,
    pub(super) sites: Sites,
    pub(super) worker: Arc<Worker>,
    pub(super) has_remote_store: bool,
    #[cfg(feature = "metrics")]
    pub(super) recorded: Mutex<crate::telemetry::metrics::Recorded>,
}

impl CacheManager {
    /// Puts a new config in force. Shorter TTLs apply to existing entries at once.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, or has changed and needs a restart. Nothing is applied then.
    pub fn reload(&self, config: Config) -> Result<(), ConfigError> {
        config.validate()?;
        let mut bindings = self.0.bindings.lock();
        bindings.config.check_reload(&config)?;
        let in_use = self.instance().caches.all();
        check_names(&config, in_use.iter().map(|it| &*it.name))?;
        bindings.reload(self.instance(), config);
        Ok(())
    }

    /// What each cache has done on this instance.
    #[must_use]
    pub fn stats(&self) -> Stats {
        let mut stats = Stats {
            tags: TagStats::new(&self.instance().caches.tag_counters),
            ..Stats::default()
        };
        for cache in self.instance().caches.all() {
            let conflict = cache.mistakes.has_key_conflict();
            let counts = CacheStats::new(&cache.counters, cache.l1.entries.len(), conflict);
            #[cfg(feature = "write-behind")]
            let counts = self.flush_workers().report(&cache.name, counts);
            stats.caches.insert(cache.name.to_string(), counts);
        }
        let bindings = self.0.bindings.lock();
        let unused = bindings
            .config
            .unused_tables(stats.caches.keys().map(String::as_str));
        stats.unused = unused.map(str::to_owned).collect();
        stats
    }

    /// The settings in force for a cache, once some code has used it. If its call sites ask for
    /// different ones, these are the first's.
    #[must_use]
    pub fn settings(&self, cache: &str) -> Option<Settings> {
        Some(self.in_use(cache)?.1.settings())
    }

    /// The caches that code has used, and those of every `#[cacheable]` in the program.
    #[must_use]
    pub fn cache_names(&self) -> BTreeSet<String> {
        self.0.bindings.lock().names().map(str::to_owned).collect()
    }

    /// Whether it has a store that other processes, such as `cachectl`, can reach.
    #[must_use]
    pub fn has_remote_store(&self) -> bool {
        self.0.has_remote_store
    }

    /// How this instance stands with its store and its feeds.
    #[must_use]
    pub fn health(&self) -> Health {
        let l2 = self.instance().l2.as_ref();
        let state = l2.map_or(State::Healthy, |l2| l2.heartbeat.state());
        let health = Health {
            state: if self.instance().is_closed() {
                State::Closed
            } else {
                state
            },
            backlog: l2.map_or(0, |l2| l2.outbox.backlog.len()),
            gaps: l2.map_or(0, |l2| l2.subscriber.gaps()),
            error: l2
                .filter(|_| !self.instance().is_closed())
                .and_then(|l2| l2.heartbeat.error()),
            feeds: Vec::new(),
        };
        #[cfg(feature = "write-behind")]
        let health = self.flush_workers().add_to_health(health);
        health.with_feeds(self.feed_health())
    }

    /// Delivers the pending invalidations and leaves the fleet, within a few seconds. After it,
    /// cached calls just run their bodies.
    ///
    /// It gives [`Delivery::Dropped`] if the store could not be reached and invalidations are lost.
    pub async fn shutdown(&self) -> Delivery {
        self.0.worker.stop();
        self.0.worker.ended().await
    }

    #[inline]
    pub(crate) fn instance(&self) -> &Arc<Instance> {
        &self.0.instance
    }

    #[cfg(feature = "write-behind")]
    pub(crate) fn flush_workers(&self) -> &crate::write_behind::FlushWorkers {
        &self.0.worker.flush_workers
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn in_use(&self, name: &str) -> Option<(Arc<CacheState>, Policy)> {
        let cache = self.instance().caches.get(&key::escape(name))?;
        Some((cache, self.policy(name)))
    }

    pub(crate) fn policy(&self, cache: &str) -> Policy {
        self.0.bindings.lock().policy(cache)
    }

    pub(crate) fn bind(&self, cache: &str, code: &Settings) -> Arc<Binding> {
        self.0.bindings.lock().bind(self.instance(), cache, code)
    }

    #[inline]
    pub(crate) fn bind_site(
        &self,
        site: &SiteId,
        bind: impl FnOnce() -> Arc<Binding>,
    ) -> &Arc<Binding> {
        self.0.sites.cell(site).get_or_init(bind)
    }
}

/// Refuses a table that could be for two caches, among those `in_use` and those of every `#[cacheable]`.
pub(super) fn check_names<'a>(
    config: &Config,
    in_use: impl IntoIterator<Item = &'a str>,
) -> Result<(), ConfigError> {
    let mut names: BTreeSet<_> = ReadSite::all().map(|site| site.cache.spec().0).collect();
    names.extend(in_use.into_iter().map(str::to_owned));
    let all = || names.iter().map(String::as_str);
    all().try_for_each(|name| config.check_own_table(name, all()))
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.worker.stop();
    }
}

impl fmt::Debug for CacheManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheManager")
            .field("health", &self.health())
            .finish_non_exhaustive()
    }
}
