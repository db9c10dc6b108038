//! Notices code that uses a cache wrongly, and logs each kind of mistake once.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use crate::config::Policy;
use crate::entry::key::KeyError;
use crate::store::Key;
use crate::telemetry::{Count, Counters};

#[derive(Default)]
pub(crate) struct Mistakes {
    cache: Arc<str>,
    counters: Arc<Counters>,
    /// The one function that may leave its key implicit.
    implicit_key_owner: OnceLock<&'static str>,
    /// One bit for each number of key parts that a read has used, or that a write was warned about.
    key_lengths: AtomicU64,
    key_conflict: AtomicBool,
    unencodable_key: AtomicBool,
    cannot_fail: AtomicBool,
}

impl Mistakes {
    pub(super) fn new(cache: Arc<str>, counters: Arc<Counters>) -> Self {
        Self {
            cache,
            counters,
            ..Self::default()
        }
    }

    /// Whether `function` may use its arguments as its key here. Only the first to ask may.
    #[inline]
    pub(crate) fn allows_implicit_key(&self, function: &'static str) -> bool {
        let first = *self.implicit_key_owner.get_or_init(|| function);
        let allowed = std::ptr::eq(first, function) || first == function;
        if !allowed {
            self.report_key_conflict(first, function);
        }
        allowed
    }

    pub(crate) fn has_key_conflict(&self) -> bool {
        self.key_conflict.load(Relaxed)
    }

    #[cold]
    pub(crate) fn report_unencodable_key(&self, error: KeyError) {
        self.counters.add(Count::Bypassed);
        if !self.unencodable_key.swap(true, Relaxed) {
            let cache = &*self.cache;
            tracing::error!(cache, %error, "a key or tag will not encode, so its call is not cached");
        }
    }

    /// The caller's error type cannot hold a `LoadError`, so a limit can only make it wait.
    pub(crate) fn report_cannot_fail(&self, policy: &Policy) {
        if (policy.load_timeout.is_some() || policy.max_load_failures.is_some())
            && !self.cannot_fail.swap(true, Relaxed)
        {
            tracing::warn!(
                cache = &*self.cache,
                "`load_timeout` and `max_load_failures` cannot fail a call whose error type lacks \
                 `From<LoadError>`, or whose handle lacks `Errors::shed`; it waits for its load",
            );
        }
    }

    pub(crate) fn note_read_key(&self, key: &Key) {
        if let Some(parts) = parts(key)
            && self.key_lengths.load(Relaxed) >> parts & 1 == 0
        {
            self.key_lengths.fetch_or(1 << parts, Relaxed);
        }
    }

    /// A write whose key has more or fewer parts than any read's probably hits nothing.
    pub(super) fn check_written_key(&self, key: &Key) {
        let known = self.key_lengths.load(Relaxed);
        if let Some(parts) = parts(key)
            && known != 0
            && known >> parts & 1 == 0
        {
            self.note_read_key(key);
            tracing::warn!(
                cache = &*self.cache,
                parts,
                "a put or an evict has a key with a number of parts that no read has used, so it may \
                 miss its entry; give it the `key` of the reads, which by default is all arguments",
            );
        }
    }

    #[cold]
    fn report_key_conflict(&self, first: &str, second: &str) {
        self.counters.add(Count::Bypassed);
        if !self.key_conflict.swap(true, Relaxed) {
            let [first, second] = [first, second].map(|it| it.trim_end_matches("::{{closure}}"));
            tracing::error!(
                cache = &*self.cache,
                first,
                second,
                "two functions share a cache and both leave `key` implicit, so the second is not \
                 cached: give it a cache of its own, or state `key` on both",
            );
        }
    }
}

/// `None` for a key that was shortened, or has more parts than there are bits.
fn parts(key: &Key) -> Option<usize> {
    let parts = key.as_str().bytes().filter(|&it| it == b':').count();
    (parts < 64 && !key.as_str().contains('|')).then_some(parts)
}
