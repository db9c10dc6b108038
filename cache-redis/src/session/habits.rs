//! What an instance has learned of each cache, which tells it the cheapest way to read one.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use cache_core::store::Key;
use foldhash::fast::FixedState;
use parking_lot::RwLock;

use crate::topology::LARGE;

/// A script reads and claims in one round trip, but MGET is cheaper for a hit. So a hit earns its
/// cache a point, and one more for each KiB, and a miss costs this many.
const MISS_COST: u8 = 8;
/// With half of these points, a cache is read by MGET first.
const MOST_POINTS: u8 = 64;

#[derive(Default)]
pub(super) struct Habits {
    /// By the hash of the cache's name. Caches that share one only cost each other time.
    points: [Points; 32],
    /// The caches that have had an entry of [`LARGE`] bytes.
    large: RwLock<HashSet<Box<str>>>,
    has_any_large: AtomicBool,
}

impl Habits {
    /// The points of the key's cache.
    pub(super) fn points(&self, key: &Key) -> &Points {
        let [byte, ..] = FixedState::default().hash_one(key.cache()).to_le_bytes();
        &self.points[usize::from(byte) % self.points.len()]
    }

    /// `key` has an entry of `len` bytes.
    pub(super) fn note_size(&self, key: &Key, len: usize) {
        if len >= LARGE {
            self.large.write().insert(key.cache().into());
            self.has_any_large.store(true, Relaxed);
        }
    }

    /// Whether a read of `key` must take care not to bring a large entry over the connection that
    /// all caches share.
    pub(super) fn has_large_entries(&self, key: &Key) -> bool {
        self.has_any_large.load(Relaxed) && self.large.read().contains(key.cache())
    }
}

#[derive(Default)]
pub(super) struct Points(AtomicU8);

impl Points {
    /// A load has found an entry of this length, or none.
    pub(super) fn note_lookup(&self, found: Option<usize>) {
        let before = self.0.load(Relaxed);
        let earned = |len: usize| u8::try_from(1 + len / 1024).unwrap_or(u8::MAX);
        let after = match found {
            Some(len) => before.saturating_add(earned(len)).min(MOST_POINTS),
            None => before.saturating_sub(MISS_COST),
        };
        if after != before {
            self.0.store(after, Relaxed);
        }
    }

    pub(super) fn favor_plain_reads(&self) -> bool {
        self.0.load(Relaxed) >= MOST_POINTS / 2
    }
}
