//! Random ids for the scripts, which have no randomness of their own.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;

use crate::format::hex;

/// A keyed hash of a counter. Unlike a thread's generator, no application can seed it.
#[derive(Default)]
pub(super) struct Nonces {
    key: RandomState,
    counter: AtomicU64,
}

impl Nonces {
    pub(super) fn next(&self) -> Bytes {
        hex(self.number()).into()
    }

    pub(super) fn number(&self) -> u64 {
        self.key.hash_one(self.counter.fetch_add(1, Relaxed))
    }
}
