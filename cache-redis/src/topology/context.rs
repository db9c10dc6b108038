//! What all the tasks of a session share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use cache_core::store::{Event, InstanceId, Listener, Position};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::connection::Dialer;
use crate::format::Names;
use crate::location::Topology;

/// Where Redis is, and how to connect to it.
pub(crate) struct Deployment {
    pub(crate) topology: Topology,
    pub(crate) servers: Dialer,
    pub(crate) sentinels: Dialer,
}

pub(crate) struct Context {
    pub(crate) deployment: Arc<Deployment>,
    pub(crate) names: Names,
    pub(crate) instance: InstanceId,
    listener: Listener,
    /// The latest epochs that the listener was told of, newest first. Held while telling it.
    epochs: Mutex<VecDeque<u64>>,
    /// Until `open` returns, the first heartbeat is still to come and there is nothing to doubt.
    pub(super) opened: AtomicBool,
    /// Whether some server has answered.
    pub(super) reached: AtomicBool,
    /// Wakes `open` when a connection has been made or has failed.
    pub(super) progress: Notify,
    /// Wakes the task that asks where the primaries are.
    pub(super) moved: Notify,
    /// When this instance last wrote to a primary that has since been replaced.
    pub(super) lost_write: Mutex<Option<Instant>>,
}

impl Context {
    const EPOCHS_KEPT: usize = 8;

    pub(crate) fn new(
        deployment: Arc<Deployment>,
        names: Names,
        instance: InstanceId,
        listener: Listener,
    ) -> Self {
        Self {
            deployment,
            names,
            instance,
            listener,
            epochs: Mutex::default(),
            opened: AtomicBool::new(false),
            reached: AtomicBool::new(false),
            progress: Notify::new(),
            moved: Notify::new(),
            lost_write: Mutex::default(),
        }
    }

    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.deployment.topology, Topology::Cluster(_))
    }

    /// Tells the listener of the epoch in a heartbeat's reply, if that is news.
    pub(crate) fn found(&self, position: Position) {
        self.tell_epoch(position, |told| told.front() != Some(&position.epoch));
    }

    pub(super) fn tell(&self, event: Event) {
        // An echo can overtake its heartbeat's reply, or trail the reply to a later one.
        if let Event::Echo { position, .. } = event {
            self.tell_epoch(position, |told| !told.contains(&position.epoch));
        }
        (self.listener)(event);
    }

    pub(super) fn doubt(&self) {
        if self.opened.load(SeqCst) {
            self.tell(Event::Doubt);
        }
    }

    pub(super) fn lose_write(&self, written: Option<Instant>) {
        let mut lost = self.lost_write.lock();
        *lost = written.max(*lost);
    }

    fn tell_epoch(&self, position: Position, is_news: impl FnOnce(&VecDeque<u64>) -> bool) {
        let mut told = self.epochs.lock();
        if is_news(&told) {
            told.push_front(position.epoch);
            told.truncate(Self::EPOCHS_KEPT);
            (self.listener)(Event::Epoch(position));
        }
    }
}
