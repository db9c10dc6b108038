//! How an instance joins its fleet, and the events that it receives.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::constructors::constructors;
use super::invalidation::Invalidation;
use super::name::Key;
use super::scope::LeaseScope;
use super::slot::{Stored, Token};
use super::time::StoreTime;
use crate::runtime::Clock;

/// Identifies an instance in its fleet. It is random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct InstanceId(pub u64);

/// A place in the numbered sequence of a namespace's writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Chosen at random whenever the store has lost the sequence, or may have gone back in time.
    pub epoch: u64,
    /// Rises by one with each broadcast.
    pub count: u64,
}

/// Takes a session's events, in the order of the store. It does not block or call the store.
pub type Listener = Arc<dyn Fn(Event) + Send + Sync>;

/// The default of `heartbeat_interval`, and the longest that renews a strict lease in time.
pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// An instance that joins a namespace.
#[derive(Clone)]
pub struct Member {
    /// The escaped namespace, which prefixes every key and channel, if one is configured.
    pub namespace: Option<Arc<str>>,
    /// The instance.
    pub id: InstanceId,
    /// The instance's clock, for a store that has none of its own.
    pub clock: Clock,
    /// Where its events go.
    pub listener: Listener,
    /// How often it sends a heartbeat when idle. A store should be no busier with its own checks.
    pub heartbeat_interval: Duration,
    /// Whether it keeps recent writes, so that a store may ask for a replay with [`Event::RolledBack`]
    /// where it would otherwise void entries.
    pub replays: bool,
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Member")
            .field("namespace", &self.namespace)
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// One heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeartbeatRequest {
    /// Comes back in the echo.
    pub id: u64,
    /// Registers a lease that runs this long from now. `None` leaves an earlier one to run out.
    pub lease: Option<Duration>,
    /// What the lease is for. It comes back in each [`Lease`](super::Lease), and need not in the echo.
    pub scope: LeaseScope,
}

/// The answer to a [`HeartbeatRequest`].
#[derive(Clone, Copy, Debug)]
pub struct HeartbeatReply {
    /// The store's time.
    pub time: StoreTime,
    /// Whether any instance holds a lease.
    pub leases: bool,
}

/// Loads that cannot end before another one has. Keys are given by their hashes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadWait {
    /// The key whose load they wait for.
    pub awaited: u64,
    /// The keys that they are loading.
    pub blocked: Vec<u64>,
}

/// The entry that a load has made, for the callers on other instances that were waiting for it.
///
/// Such a caller saw the claim alive after its own call had begun, so the entry lacks no write that
/// came before that call. That holds even if a later write has kept it from being stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handover {
    /// The slot.
    pub key: Key,
    /// The load's claim.
    pub token: Token,
    /// What the load gave.
    pub entry: Stored,
    /// Whether the slot has taken it.
    pub is_stored: bool,
}

/// What an instance receives from its store. Most events may be lost. A gap in the positions
/// reveals a lost write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// An instance, perhaps this one, has written.
    Written {
        /// The number of this broadcast.
        position: Position,
        /// Who wrote.
        writer: InstanceId,
        /// What changed, puts included.
        invalidations: Vec<Invalidation>,
    },
    /// This instance's heartbeat came back. A broadcast up to `position` that has not arrived
    /// by now is lost.
    Echo {
        /// The heartbeat, as it was sent.
        request: HeartbeatRequest,
        /// The latest broadcast at that heartbeat.
        position: Position,
    },
    /// A heartbeat found the first epoch, or a new one. This is sent before the heartbeat returns
    /// and, on a new connection, before anything is read from it.
    Epoch(Position),
    /// A load that someone may be waiting for has filled or released its slot.
    Settled(Key),
    /// The same, with what the load gave.
    Loaded(Handover),
    /// Loads on an instance, perhaps this one, wait for another instance's load.
    Waiting(LoadWait),
    /// An instance that had no lease took one.
    Leased,
    /// A leaseholder has applied every write up to `position`.
    Acknowledged {
        /// The leaseholder.
        holder: InstanceId,
        /// The last write that it has applied.
        position: Position,
    },
    /// A heartbeat is due now: the session has reconnected, or may have lost a message.
    HeartbeatNeeded,
    /// A server may have lost writes, and the stamps were kept. Like [`Event::Epoch`], this is never
    /// lost, and comes before anything is read from that server.
    RolledBack {
        /// The latest write that surely remains. The instance makes later ones again. With `None`, the
        /// store itself keeps old entries from being used, by [`Stored::void_before`](super::Stored).
        kept: Option<Position>,
    },
}

constructors! {
    /// The place of broadcast number `count` in `epoch`.
    Position::new(epoch: u64, count: u64);
    /// An instance that is about to join.
    Member::new(namespace: Option<Arc<str>>, id: InstanceId, clock: Clock, listener: Listener)
        { heartbeat_interval: HEARTBEAT_INTERVAL, replays: false };
    /// A heartbeat.
    HeartbeatRequest::new(id: u64, lease: Option<Duration>) { scope: LeaseScope::ALL };
    /// The answer to a heartbeat.
    HeartbeatReply::new(time: StoreTime, leases: bool);
    /// The loads of `blocked` wait for that of `awaited`.
    LoadWait::new(awaited: u64, blocked: Vec<u64>);
}
