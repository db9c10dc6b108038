//! The caches in which this instance has met a large value. Their reads take care not to bring one
//! over the connection that all caches share.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use crate::topology::LARGE;

/// By the start of their Redis keys: the namespace and the cache.
#[derive(Default)]
pub(super) struct LargeCaches {
    prefixes: RwLock<HashSet<Vec<u8>>>,
    has_any: AtomicBool,
}

impl LargeCaches {
    /// Notes that the Redis key `key` has a value of `len` bytes.
    pub(super) fn note(&self, key: &[u8], len: usize) {
        if len >= LARGE {
            self.prefixes.write().insert(prefix(key).to_vec());
            self.has_any.store(true, Relaxed);
        }
    }

    pub(super) fn contains(&self, key: &[u8]) -> bool {
        self.has_any.load(Relaxed) && self.prefixes.read().contains(prefix(key))
    }
}

fn prefix(key: &[u8]) -> &[u8] {
    let mut colons = key.iter().enumerate().filter(|(_, byte)| **byte == b':');
    colons.nth(1).map_or(key, |(end, _)| &key[..end])
}
