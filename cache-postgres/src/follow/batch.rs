//! The changes that have been read from the log and not yet invalidated.

use std::collections::HashSet;

use bytes::Bytes;
use cache_core::store::Invalidation;
use cache_core::{CacheManager, Delivery};
use futures_util::future::join_all;

use super::clears::Clears;

/// A batch is applied at either size, even in the middle of a transaction. That bounds memory.
const MAX_CHANGES: usize = 1024;
const MAX_BYTES: usize = 4 << 20;

/// What one change outdates travels in one message.
const CHANGES_PER_MESSAGE: usize = 256;
const TAGS_PER_MESSAGE: usize = 1024;

#[derive(Default)]
pub(super) struct Batch {
    /// The transactions that made the changes.
    pub(super) xids: Vec<u32>,
    pub(super) clears: Clears,
    /// A list for each change.
    evicts: Vec<Vec<Invalidation>>,
    /// What a follower's rules name. Many rows have the same tags.
    pub(super) tags: HashSet<Invalidation>,
    /// The messages of writers that wait until the feed has passed them.
    pub(super) requests: Vec<Bytes>,
    changes: usize,
    bytes: usize,
}

impl Batch {
    /// Counts a change towards the batch's size, whether or not it outdates anything.
    pub(super) fn count_change(&mut self, xid: u32, message_bytes: usize) {
        if self.xids.last() != Some(&xid) {
            self.xids.push(xid);
        }
        self.changes += 1;
        self.bytes += message_bytes;
    }

    pub(super) fn add_evicts(&mut self, evicts: Vec<Invalidation>) {
        self.evicts.extend((!evicts.is_empty()).then_some(evicts));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.evicts.is_empty() && self.tags.is_empty() && self.clears.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.changes >= MAX_CHANGES || self.bytes >= MAX_BYTES
    }

    /// Says whether the evicts have reached the store. If not, the manager has queued the rest.
    pub(super) async fn evict(&self, caches: &CacheManager) -> bool {
        let tags: Vec<_> = self.tags.iter().cloned().collect();
        let messages = self.evicts.chunks(CHANGES_PER_MESSAGE).map(<[_]>::concat);
        let messages = messages.chain(tags.chunks(TAGS_PER_MESSAGE).map(<[_]>::to_vec));
        let sent = join_all(messages.map(|it| caches.apply_invalidations(it))).await;
        sent.iter().all(|it| *it == Delivery::Applied)
    }
}
