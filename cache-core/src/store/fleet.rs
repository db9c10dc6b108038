//! How an instance joins its fleet, and what it hears from it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::name::Key;
use super::time::StoreTime;
use super::write::Invalidation;
use crate::runtime::Clock;

/// Identifies an instance in its fleet. It is random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct InstanceId(pub u64);

/// A place in the numbered sequence of a namespace's writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// Chosen at random whenever the store has lost the sequence, or may have gone back in time.
    pub epoch: u64,
    /// Rises by one with each broadcast.
    pub count: u64,
}

impl Position {
    /// The place of broadcast number `count` in `epoch`.
    #[must_use]
    pub fn new(epoch: u64, count: u64) -> Self {
        Self { epoch, count }
    }
}

/// Takes a session's events, in the order of the store. It does not block or call the store.
pub type Listener = Arc<dyn Fn(Event) + Send + Sync>;

/// An instance that joins a namespace.
#[derive(Clone)]
#[non_exhaustive]
pub struct Member {
    /// The escaped namespace, which prefixes every key and channel, if one is configured.
    pub namespace: Option<Arc<str>>,
    /// The instance.
    pub id: InstanceId,
    /// The instance's clock, for a store that has none of its own.
    pub clock: Clock,
    /// Where its events go.
    pub listener: Listener,
}

impl Member {
    /// An instance that is about to join.
    #[must_use]
    pub fn new(
        namespace: Option<Arc<str>>,
        id: InstanceId,
        clock: Clock,
        listener: Listener,
    ) -> Self {
        Self {
            namespace,
            id,
            clock,
            listener,
        }
    }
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
#[non_exhaustive]
pub struct Beat {
    /// Comes back in the echo.
    pub id: u64,
    /// Registers a lease that runs this long from now. `None` leaves an earlier one to run out.
    pub lease: Option<Duration>,
}

impl Beat {
    /// A heartbeat.
    #[must_use]
    pub fn new(id: u64, lease: Option<Duration>) -> Self {
        Self { id, lease }
    }
}

/// The answer to a [`Beat`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pulse {
    /// The store's time.
    pub time: StoreTime,
    /// Whether any instance holds a lease.
    pub leases: bool,
}

impl Pulse {
    /// The answer to a heartbeat.
    #[must_use]
    pub fn new(time: StoreTime, leases: bool) -> Self {
        Self { time, leases }
    }
}

/// What an instance hears. Any event but [`Event::Epoch`] may be lost; the numbering shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
    /// This instance's heartbeat came back. A broadcast up to `position` that has not been heard
    /// by now is lost.
    Echo {
        /// The heartbeat, as it was sent.
        beat: Beat,
        /// The latest broadcast at that heartbeat.
        position: Position,
    },
    /// A heartbeat found the first epoch, or a new one. This is told before the heartbeat returns
    /// and, on a new connection, before anything is read from it.
    Epoch(Position),
    /// A load that someone was waiting for has filled or released its slot.
    Settled(Key),
    /// An instance that had no lease took one.
    Leased,
    /// A leaseholder has followed every write up to `position`.
    Acknowledged {
        /// The leaseholder.
        holder: InstanceId,
        /// How far it has followed.
        position: Position,
    },
    /// A heartbeat is due now: the session has reconnected, or may have lost a message.
    Doubt,
}
