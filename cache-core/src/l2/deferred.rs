//! Store operations that nobody waits for. Drop guards and the listener cannot await, and must not
//! spawn, so they leave them here for the background task.

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::budget::Budget;
use super::client::StoreClient;
use crate::store::{InstanceId, Key, Position, Token};

/// An operation past this is dropped, which costs only time: claims lapse and leases run out.
const MAX_DEFERRED: usize = 16_384;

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
