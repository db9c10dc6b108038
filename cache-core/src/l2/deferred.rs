//! Store operations that nobody waits for. Drop guards and the subscriber cannot await, and must not
//! spawn, so they leave them here for the background task.

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::budget::Budget;
use super::client::StoreClient;
use crate::store::{InstanceId, Key, Position, Token};

/// An operation past this is dropped, which costs only time: claims lapse and leases run out.
const MAX_DEFERRED: usize = 16_384;

/// How many keys are checked for a huge value after reads have timed out. The reads that queued
/// behind a huge one time out after it, so the first few keys include it.
const MAX_SUSPECTS: usize = 16;

pub(super) enum DeferredOp {
    Renew(Key, Token, std::time::Duration),
    Release(Key, Token),
    /// Removes the entry at the key if it is longer than this.
    Trim(Key, usize),
    Acknowledge(InstanceId, Position),
}

#[derive(Default)]
pub(super) struct DeferredOps {
    waiting: Mutex<Vec<DeferredOp>>,
    /// The keys of reads that timed out, each with the length of the longest entry that it may have.
    suspects: Mutex<foldhash::HashMap<Key, usize>>,
    pushed: Notify,
}

impl DeferredOps {
    pub(super) fn push(&self, operation: DeferredOp) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < MAX_DEFERRED {
            waiting.push(operation);
            self.pushed.notify_one();
        }
    }

    /// A read of `key` has timed out: because of a huge value, or because the store is slow.
    pub(super) fn suspect(&self, key: &Key, max_len: usize) {
        let mut suspects = self.suspects.lock();
        if suspects.len() < MAX_SUSPECTS {
            suspects.insert(key.clone(), max_len);
        }
    }

    /// For when the store has shown that it is not slow, and so can take the extra work.
    pub(super) fn trim_suspects(&self) {
        for (key, max_len) in std::mem::take(&mut *self.suspects.lock()) {
            self.push(DeferredOp::Trim(key, max_len));
        }
    }

    pub(super) async fn keep_sending(&self, client: &StoreClient) {
        loop {
            self.pushed.notified().await;
            self.send(client).await;
        }
    }

    pub(super) async fn send(&self, client: &StoreClient) {
        let session = &client.session;
        let send = |operation| async move {
            match operation {
                DeferredOp::Renew(key, token, ttl) => session.renew(&key, token, ttl).await,
                DeferredOp::Release(key, token) => session.release(&key, token).await,
                DeferredOp::Trim(key, max_len) => session.trim(&key, max_len).await,
                DeferredOp::Acknowledge(writer, at) => session.acknowledge(writer, at).await,
            }
        };
        let waiting = std::mem::take(&mut *self.waiting.lock());
        let (all, timeout) = (join_all(waiting.into_iter().map(send)), client.timeout());
        Budget::new(timeout).spend(timeout, all).await;
    }
}
