//! One instance of a service that caches the origin's rows in the cache `rows`.

use std::sync::Arc;

use cache_core::{
    Cache, CacheManager, CacheStats, Delivery, State, cache_evict, cache_put, cacheable,
};
use tokio::task::JoinHandle;

use super::{Answer, Gate, Held, Origin, Tap, eventually, start};
use crate::proxy::Proxy;

/// A manager and the calls that a service makes on it. Clones share it.
#[derive(Clone, Debug)]
pub struct Instance {
    /// Its manager.
    pub caches: CacheManager,
    /// The rows that it caches.
    pub origin: Origin,
    /// Between it and its store.
    pub tap: Tap,
    pub(super) proxy: Option<Arc<Proxy>>,
}

#[expect(clippy::missing_panics_doc, reason = "a panic fails the test")]
#[expect(clippy::missing_errors_doc, reason = "the error is the body's")]
impl Instance {
    /// A cached read with any body.
    #[cacheable(cache = "rows", key = id, manager = self.caches)]
    pub async fn read_with(&self, id: u64, body: impl Future<Output = Answer>) -> Answer {
        body.await
    }

    /// A put with any body.
    #[cache_put(cache = "rows", key = id, manager = self.caches)]
    pub async fn put_with(&self, id: u64, body: impl Future<Output = Answer>) -> Answer {
        body.await
    }

    /// An evict with any body.
    #[cache_evict(cache = "rows", key = id, manager = self.caches)]
    pub async fn evict_with(&self, id: u64, body: impl Future<Output = Answer>) -> Answer {
        body.await
    }

    /// The handle of the same cache.
    #[must_use]
    pub fn rows(&self) -> Cache<u64> {
        self.caches.cache("rows")
    }

    /// A cached read of the origin. The future may be spawned.
    pub fn read(&self, id: u64) -> impl Future<Output = u64> + use<> {
        self.read_then(id, async {})
    }

    /// A cached read whose load reads the origin and then waits for `pause`.
    pub fn read_then<P: Future>(&self, id: u64, pause: P) -> impl Future<Output = u64> + use<P> {
        let this = self.clone();
        async move {
            let load = async {
                let version = this.origin.load(id);
                pause.await;
                Ok(Some(version))
            };
            this.read_with(id, load).await.unwrap().unwrap()
        }
    }

    /// Starts a read, and holds its load after it has read the origin.
    pub async fn hold_read(&self, id: u64) -> Held<u64> {
        let gate = Gate::default();
        let pause = gate.clone();
        let read = self.read_then(id, async move { pause.pass().await });
        gate.stop(read).await
    }

    /// Starts `count` reads, each of which has begun when this returns.
    pub async fn start_reads(&self, id: u64, count: usize) -> Vec<JoinHandle<u64>> {
        let mut reads = Vec::new();
        for _ in 0..count {
            reads.push(start(self.read(id)).await);
        }
        reads
    }

    /// What either level holds. It loads nothing.
    pub async fn peek(&self, id: u64) -> Option<u64> {
        self.rows().get(&id).await
    }

    /// Commits a version and evicts the row. The future may be spawned.
    pub fn update(&self, id: u64, version: u64) -> impl Future<Output = Delivery> + use<> {
        let this = self.clone();
        async move {
            this.origin.commit(id, version);
            this.rows().evict(&id).await
        }
    }

    /// Commits a version inside a put. The future may be spawned.
    pub fn save(&self, id: u64, version: u64) -> impl Future<Output = ()> + use<> {
        self.save_then(id, version, async {})
    }

    /// Starts a put, and holds its body after the commit.
    pub async fn hold_save(&self, id: u64, version: u64) -> Held<()> {
        let gate = Gate::default();
        let pause = gate.clone();
        let save = self.save_then(id, version, async move { pause.pass().await });
        gate.stop(save).await
    }

    fn save_then<P: Future>(
        &self,
        id: u64,
        version: u64,
        pause: P,
    ) -> impl Future<Output = ()> + use<P> {
        let this = self.clone();
        async move {
            let body = async {
                this.origin.commit(id, version);
                pause.await;
                Ok(Some(version))
            };
            this.put_with(id, body).await.unwrap();
        }
    }

    /// Returns once this instance has heard the latest write of `writer`.
    pub async fn hears(&self, writer: &Self) {
        let heard = async || self.tap.has_heard(&writer.tap);
        eventually("an instance hears of a write", heard).await;
    }

    /// Returns once this instance is in `state`.
    pub async fn becomes(&self, state: State) {
        let what = format!("an instance is {state:?}");
        eventually(&what, async || self.state() == state).await;
    }

    /// Returns once this instance is healthy and has nothing queued.
    pub async fn recovers(&self) {
        let recovered = async || self.state() == State::Healthy && self.backlog() == 0;
        eventually("an instance recovers", recovered).await;
    }

    /// Its state.
    #[must_use]
    pub fn state(&self) -> State {
        self.caches.health().state()
    }

    /// How many invalidations it has queued.
    #[must_use]
    pub fn backlog(&self) -> usize {
        self.caches.health().backlog()
    }

    /// How many gaps it has noticed.
    #[must_use]
    pub fn gaps(&self) -> u64 {
        self.caches.health().gaps()
    }

    /// The counts of `rows`.
    #[must_use]
    pub fn stats(&self) -> CacheStats {
        self.stats_of("rows")
    }

    /// The counts of any cache.
    #[must_use]
    pub fn stats_of(&self, cache: &str) -> CacheStats {
        let stats = self.caches.stats();
        stats.cache(cache).cloned().unwrap_or_default()
    }

    /// Between it and its server.
    #[must_use]
    pub fn proxy(&self) -> &Arc<Proxy> {
        self.proxy.as_ref().expect("a fleet with a server")
    }
}
