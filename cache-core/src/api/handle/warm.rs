//! Fills a cache before the traffic comes. It is batches of ordinary reads, so it loads only what
//! is missing and never overwrites a newer write.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::pin::pin;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::cache::Cache;
use super::errors::ErrorsOf;
use crate::api::naming::KeyedBy;
use crate::entry::Value;
use crate::telemetry::Count;

/// A warm-up that has not begun. [`Cache::warm_up`] makes it.
#[must_use = "it does nothing until it is run"]
pub struct Warmup<T, N = &'static str, X = ()> {
    cache: Cache<T, N, X>,
    batch_size: usize,
    concurrency: usize,
    report: Option<Box<dyn FnMut(Progress) + Send>>,
    running: Running,
}

/// How far a warm-up has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// The keys that are done.
    pub keys: u64,
    /// Of those, the ones that have a value.
    pub found: u64,
    /// Whether there are more to come.
    pub state: WarmupState,
}

/// Whether a warm-up has ended, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarmupState {
    /// It has not ended.
    #[default]
    Pending,
    /// Every key is done.
    Complete,
    /// A load failed, or the warm-up was dropped.
    Aborted,
}

/// Watches a warm-up, for a readiness check. Clones share it.
#[derive(Clone, Debug)]
pub struct Readiness(Arc<(Mutex<Progress>, Notify)>);

impl Readiness {
    /// How far the warm-up has come.
    #[must_use]
    pub fn progress(&self) -> Progress {
        *self.0.0.lock()
    }

    /// Waits until the warm-up has ended, in either way.
    pub async fn ended(&self) -> Progress {
        loop {
            let news = pin!(self.0.1.notified());
            let progress = self.progress();
            if progress.state != WarmupState::Pending {
                return progress;
            }
            news.await;
        }
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) -> Progress {
        change(&mut self.0.0.lock());
        self.0.1.notify_waiters();
        self.progress()
    }
}

/// Ends the warm-up when it is dropped, so that nobody waits for it in vain.
struct Running(Readiness);

impl Drop for Running {
    fn drop(&mut self) {
        if self.0.progress().state == WarmupState::Pending {
            self.0
                .update(|progress| progress.state = WarmupState::Aborted);
        }
    }
}

impl<T: Value, N, X: Clone> Cache<T, N, X> {
    /// Prepares a warm-up, with four batches of 250 keys under way at a time.
    pub fn warm_up(&self) -> Warmup<T, N, X> {
        Warmup {
            cache: self.clone(),
            batch_size: 250,
            concurrency: 4,
            report: None,
            running: Running(Readiness(Arc::default())),
        }
    }
}

impl<T: Value, N, X> Warmup<T, N, X> {
    /// The most keys in one load, from 1 to 100,000.
    pub fn batch_size(mut self, keys: usize) -> Self {
        self.batch_size = keys.clamp(1, 100_000);
        self
    }

    /// The most loads at a time, at least 1.
    pub fn concurrency(mut self, loads: usize) -> Self {
        self.concurrency = loads.max(1);
        self
    }

    /// Calls `report` after each batch.
    pub fn on_progress(mut self, report: impl FnMut(Progress) + Send + 'static) -> Self {
        self.report = Some(Box::new(report));
        self
    }

    /// What a readiness check can wait on.
    #[must_use]
    pub fn readiness(&self) -> Readiness {
        self.running.0.clone()
    }

    /// Reads each of `keys`, with `load` as in [`Cache::get_many`].
    ///
    /// # Errors
    ///
    /// The first that `load` gives, which ends the warm-up.
    pub async fn run<K: Clone + Eq + Hash, E, F>(
        self,
        keys: impl Stream<Item = K>,
        load: impl Fn(Vec<K>) -> F,
    ) -> Result<Progress, E>
    where
        N: KeyedBy<K>,
        X: ErrorsOf<E>,
        F: Future<Output = Result<HashMap<K, T>, E>>,
    {
        let Self {
            cache,
            batch_size,
            concurrency,
            mut report,
            running,
        } = self;
        let cache = &cache;
        let load = &|missing: Vec<K>| {
            let counters = &cache.binding.cache.counters;
            counters.add_many(Count::WarmupMiss, missing.len() as u64);
            load(missing)
        };
        let warm = |batch: Vec<K>| async move { (batch.len(), cache.get_many(batch, load).await) };
        let mut batches = pin!(
            keys.chunks(batch_size)
                .map(warm)
                .buffer_unordered(concurrency)
        );
        while let Some((keys, found)) = batches.next().await {
            let found = found?.len();
            let progress = running.0.update(|progress| {
                progress.keys += keys as u64;
                progress.found += found as u64;
            });
            if let Some(report) = &mut report {
                report(progress);
            }
        }
        Ok(running
            .0
            .update(|progress| progress.state = WarmupState::Complete))
    }
}

impl<T, N, X> fmt::Debug for Warmup<T, N, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Warmup")
            .field("cache", &self.cache)
            .finish_non_exhaustive()
    }
}
