//! Wakes whoever waits for an invalidation of one tag to reach this instance.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::store::Group;

/// Each tag has at most one waiter, which removes itself.
#[derive(Default)]
pub(crate) struct TagWaiters(Mutex<foldhash::HashMap<Group, Arc<Notify>>>);

impl TagWaiters {
    pub(crate) fn add(&self, tag: Group) -> Arc<Notify> {
        Arc::clone(self.0.lock().entry(tag).or_default())
    }

    pub(crate) fn remove(&self, tag: &Group) {
        self.0.lock().remove(tag);
    }

    pub(super) fn wake(&self, tag: &Group) {
        if let Some(waiter) = self.0.lock().get(tag) {
            waiter.notify_one();
        }
    }
}
