//! What all the tasks of a session share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use cache_core::store::{Event, Handover, InstanceId, Listener, Member, Position};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::failover::{Losses, Progress};
use super::trouble::Trouble;
use crate::connection::Dialer;
use crate::format::Keyspace;
use crate::redis_url::Topology;

/// A faster heartbeat does not make the checks of the servers faster than this.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(500);

/// Where Redis is, and how to connect to it.
pub(crate) struct ConnectOptions {
    pub(crate) topology: Topology,
    /// For data servers, which includes all Cluster nodes.
    pub(crate) server_dialer: Dialer,
    pub(crate) sentinel_dialer: Dialer,
}

pub(crate) struct Context {
    pub(crate) options: Arc<ConnectOptions>,
    pub(crate) keyspace: Keyspace,
    pub(crate) instance: InstanceId,
    /// The instance's `heartbeat_interval`, which also paces the checks of the servers.
    pub(super) interval: Duration,
    /// Whether `after_failover` is `replay`.
    pub(crate) replays: bool,
    /// Whether the session belongs to a tool, and so sends no heartbeat and hears no broadcasts.
    pub(super) is_read_only: bool,
    pub(crate) progress: Progress,
    pub(crate) losses: Losses,
    pub(crate) trouble: Trouble,
    /// True on a Cluster, and once a server has shown that it has shards behind one address.
    pub(crate) scripts_keep_to_a_slot: AtomicBool,
    /// The same for MGET, which some such servers spread over their shards.
    pub(crate) reads_keep_to_a_slot: AtomicBool,
    listener: Listener,
    /// The latest epochs that the listener was given, newest first. The lock is held while calling
    /// the listener, which keeps these events in order.
    epochs: Mutex<VecDeque<u64>>,
    /// Set when `Router::open` stops waiting. Until then no heartbeat is requested, since the first
    /// one is still to come.
    pub(super) opened: AtomicBool,
    /// Whether some server has answered.
    pub(super) reached: AtomicBool,
    /// Wakes `Router::open` when an attempt to connect has succeeded or failed.
    pub(super) attempt_ended: Notify,
    /// Makes the router refresh its slot map early.
    pub(super) refresh: Notify,
}

impl Context {
    const EPOCHS_KEPT: usize = 8;

    pub(crate) fn new(options: Arc<ConnectOptions>, keyspace: Keyspace, member: Member) -> Self {
        let is_cluster = matches!(options.topology, Topology::Cluster(_));
        Self {
            options,
            keyspace,
            instance: member.id,
            interval: member.heartbeat_interval.max(SHORTEST_INTERVAL),
            is_read_only: false,
            progress: Progress::default(),
            scripts_keep_to_a_slot: AtomicBool::new(is_cluster),
            reads_keep_to_a_slot: AtomicBool::new(is_cluster),
            listener: member.listener,
            epochs: Mutex::default(),
            opened: AtomicBool::new(false),
            reached: AtomicBool::new(false),
            attempt_ended: Notify::new(),
            refresh: Notify::new(),
            replays: member.replays,
            losses: Losses::default(),
            trouble: Trouble::default(),
        }
    }

    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.options.topology, Topology::Cluster(_))
    }

    /// Reports the epoch in a heartbeat's reply, unless it is the one reported last.
    pub(crate) fn report_epoch(&self, position: Position) {
        self.emit_epoch(position, |reported| {
            reported.front() != Some(&position.epoch)
        });
    }

    /// Passes an event to the listener. An echo from a new epoch reports that epoch first.
    pub(crate) fn emit(&self, mut event: Event) {
        if let Event::Loaded(Handover { key, entry, .. }) = &mut event {
            self.losses.mark(entry, || self.keyspace.slot(key));
        }
        // An echo can arrive before its heartbeat's reply, or after the reply to a later heartbeat.
        // So its epoch is new only if it is none of the recent ones.
        if let Event::Echo { position, .. } = event {
            self.emit_epoch(position, |reported| !reported.contains(&position.epoch));
        }
        if let Event::Written { position, .. } = event {
            self.progress.note_broadcast(position);
        }
        (self.listener)(event);
    }

    /// Asks the instance for a heartbeat now, after a reconnect or a sign of a rollback.
    pub(crate) fn request_heartbeat(&self) {
        if self.opened.load(SeqCst) {
            self.emit(Event::HeartbeatNeeded);
        }
    }

    fn emit_epoch(&self, position: Position, is_new: impl FnOnce(&VecDeque<u64>) -> bool) {
        let mut reported = self.epochs.lock();
        if is_new(&reported) {
            reported.push_front(position.epoch);
            reported.truncate(Self::EPOCHS_KEPT);
            (self.listener)(Event::Epoch(position));
        }
    }
}
