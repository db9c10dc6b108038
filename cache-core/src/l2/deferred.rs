//! Store operations that nobody waits for. Drop guards and the listener cannot await, and must not
//! spawn, so they leave them here for the worker.

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::store::{InstanceId, Key, Position, Token};

/// A chore past this is dropped, which costs only time: claims lapse and leases run out.
const CAPACITY: usize = 16_384;

pub(super) enum DeferredOp {
    Renew(Key, Token),
    Release(Key, Token),
    Trim(Key, usize),
    Acknowledge(InstanceId, Position),
}

#[derive(Default)]
pub(super) struct DeferredOps {
    waiting: Mutex<Vec<DeferredOp>>,
    pub(super) pushed: Notify,
}

impl DeferredOps {
    pub(super) fn push(&self, chore: DeferredOp) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < CAPACITY {
            waiting.push(chore);
            self.pushed.notify_one();
        }
    }

    pub(super) fn take(&self) -> Vec<DeferredOp> {
        std::mem::take(&mut self.waiting.lock())
    }
}
