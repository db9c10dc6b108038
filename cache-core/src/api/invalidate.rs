//! Evicts without the value's type, of any number of keys, tags and caches at once.

use std::fmt;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::evict_mode::EvictMode;
use super::naming::{CacheName, KeyedBy, encode_targets};
use super::tags::Tags;
use crate::api::call::Writes;
use crate::instance::Delivery;
use crate::manager::CacheManager;
use crate::store::{Invalidation, Target};
use crate::write;
use crate::write::{When, WritePlan};

/// Keys, tags and whole caches to evict together. Await it to apply it.
///
/// ```
/// # async fn run(caches: cache_core::CacheManager) {
/// caches.invalidate().key("products", &("acme", 7)).tag(&("shelf", 3)).await;
/// # }
/// ```
#[must_use = "it does nothing until it is awaited"]
pub struct Invalidate {
    manager: CacheManager,
    targets: Vec<Target>,
    mode: EvictMode,
    when: When,
}

impl CacheManager {
    /// Starts to list what to evict. A service that only writes needs nothing else.
    pub fn invalidate(&self) -> Invalidate {
        Invalidate {
            manager: self.clone(),
            targets: Vec::new(),
            mode: EvictMode::Evict,
            when: When::After,
        }
    }

    /// Evicts every entry of every cache in the namespace, at a cost that does not grow with them.
    pub async fn clear(&self) -> Delivery {
        self.invalidate().with([Target::Namespace]).await
    }
}

#[expect(
    clippy::needless_pass_by_value,
    reason = "a name is a `&str` or a unit constant"
)]
impl Invalidate {
    /// Adds one entry of a cache, which is given by its name or its declaration.
    pub fn key<N: CacheName + KeyedBy<K>, K: ?Sized>(self, cache: N, key: &K) -> Self {
        let binding = self.manager.bind(cache.name(), &cache.settings());
        self.with(encode_targets::<N, K>(&binding, key))
    }

    /// Adds every entry, in any cache, that carries `tag`.
    pub fn tag<T: Serialize + ?Sized>(self, tag: &T) -> Self {
        let mut tags = Tags::new();
        tags.add(tag);
        self.with(tags.targets())
    }

    /// Adds every entry of a cache.
    pub fn all(self, cache: impl CacheName) -> Self {
        let binding = self.manager.bind(cache.name(), &cache.settings());
        self.with([binding.cache.target()])
    }

    /// Makes it a soft purge: the entries become stale, and may be served for as long as their
    /// cache's `stale_while_revalidate` and `stale_if_error` allow.
    pub fn soft(mut self) -> Self {
        self.mode.soften();
        self
    }

    /// Evicts, and then stores no load that begins within `span`, which is at most an hour. Use it
    /// where loads read a replica that may be that far behind. It overrides [`soft`](Self::soft).
    ///
    /// If the backlog of invalidations overflows into a clear of the namespace, the hold-off is kept
    /// only on the instances, and not in the store.
    pub fn hold_off(mut self, span: Duration) -> Self {
        self.mode = EvictMode::HoldOff(span);
        self
    }

    /// Makes [`around`](Self::around) evict before the body as well.
    pub fn before(mut self) -> Self {
        self.when = When::BeforeAndAfter;
        self
    }

    /// Runs `body` and evicts however it ends, as `#[cache_evict]` does.
    ///
    /// # Errors
    ///
    /// If `body` fails.
    pub async fn around<T, E>(self, body: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let writes = Writes::of(self.into_plan());
        let (_, write) = writes.around(body, |result, after| after.0.failed = result.is_err());
        write.await
    }

    /// From the body of a put or an evict: adds these to that function's own effects. Elsewhere they
    /// apply on this instance at once, and reach the fleet in the background.
    pub fn after_body(self) {
        let manager = self.manager.clone();
        write::invalidate_after_body(manager.instance(), self.invalidations().collect());
    }

    pub(super) fn with(mut self, targets: impl IntoIterator<Item = Target>) -> Self {
        self.targets.extend(targets);
        self
    }

    fn into_plan(self) -> WritePlan {
        let (mut plan, when) = (WritePlan::new(self.manager.instance()), self.when);
        self.invalidations()
            .for_each(|it| plan.invalidate(it, when));
        plan
    }

    pub(super) fn invalidations(self) -> impl Iterator<Item = Invalidation> {
        self.targets.into_iter().map(move |it| self.mode.at(it))
    }
}

impl IntoFuture for Invalidate {
    type Output = Delivery;
    type IntoFuture = BoxFuture<'static, Delivery>;

    fn into_future(mut self) -> Self::IntoFuture {
        self.when = When::After;
        write::apply(self.into_plan())
    }
}

impl fmt::Debug for Invalidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invalidate")
            .field("targets", &self.targets.len())
            .finish_non_exhaustive()
    }
}
