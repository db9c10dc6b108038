//! The steps that make up a history.
//!
//! A step that binds the cache is recorded after it happened, and one that excuses it before. So
//! a slow recorder can make the judge lenient, but never unjust.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::model::{Cache, Call, Cell, Instance, Row, Value};
use super::op::Op;

/// One step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// A call is about to be made. Its own body would take this long.
    Began(Call, Op, Duration),
    /// A call has entered the body that loads a cell.
    Loading(Call, Cell),
    /// With the load that begins now, an instance has this many of a cache at the origin.
    Running(Instance, Cache, u64),
    /// A load reads the origin.
    Fetched(Call, Row),
    /// A load is about to return a value or a negative answer.
    Loaded(Call, Cell),
    /// A load is about to fail or panic.
    LoadFailed(Call, Cell),
    /// A write commits to all of its rows.
    Committed {
        /// The write.
        call: Call,
        /// Whether it deletes them.
        deletes: bool,
    },
    /// A transaction has read what it wrote, before its commit.
    ReadInside {
        /// The write.
        call: Call,
        /// Whether it got its own change.
        own: bool,
    },
    /// A call is about to be dropped.
    Cancelling(Call),
    /// A call is over. A write has invalidated, on its own instance, what it has committed.
    Ended(Call, Outcome),
    /// A write did not succeed, and will repeat its evicts. It failed at most the first of these times
    /// ago, and at least the second.
    Uncertain(Call, Duration, Duration),
    /// Such a write has evicted again since its commit, if it had one.
    Repeated(Call),
    /// What a write has invalidated so far has reached L2.
    Delivered(Call),
    /// A write, or a read that may go on in the background, has nothing left to do.
    Closed(Call),
    /// A fault is about to hit one instance, or all. Each has one at a time.
    Fault(Option<Instance>, Fault),
    /// That fault is over.
    Healed(Option<Instance>),
    /// An instance has met a timeout or a gap, which on a busy machine needs no fault.
    Stalled(Instance),
    /// An instance is about to die without warning.
    Killed(Instance),
    /// Only time has passed.
    Tick,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// A read gave a value.
    Saw(Value),
    /// A read gave a value, and did not vouch for its freshness.
    Stale(Value),
    /// A read said that the row does not exist.
    Absent,
    /// A read gave no answer: a peek missed, or the call's own load failed.
    Nothing,
    /// A write returned, and had reached L2.
    Applied,
    /// A write returned, and may not have reached L2.
    Queued,
    /// The call was dropped, or its body panicked.
    Abandoned,
    /// A put ended before its result could name its key, so it invalidated nothing.
    Keyless,
    /// The cache itself panicked.
    Panicked,
}

/// Something that goes wrong between instances and their store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fault {
    /// Connections are closed and refused.
    Refused,
    /// Connections stay open and carry nothing.
    HalfOpen,
    /// The server dies, and comes back empty.
    Restart,
    /// The server stops, and later runs every command that it was sent.
    Frozen,
    /// Commands and replies take about as long as the timeout.
    Slow,
    /// Whatever needs memory is refused.
    OutOfMemory,
    /// Whatever writes is refused.
    ReadOnly,
    /// The server forgets everything.
    Flush,
    /// The subscription is cut.
    Unsubscribed,
    /// Every message is dropped in silence.
    Deaf,
    /// Some messages, and in a simulation some commands and replies, are dropped in silence.
    Lossy,
    /// Messages come late.
    Lagging,
    /// A primary dies, and a replica that lacks its last writes takes over.
    Failover,
    /// A replica is promoted while its primary lives, and may take writes for a moment more.
    Switchover,
    /// One primary of several stops for a long time.
    ShardFrozen,
}

impl Fault {
    /// Whether it belongs to the server, and so hits every instance.
    #[must_use]
    pub fn is_global(self) -> bool {
        matches!(
            self,
            Self::Restart
                | Self::Frozen
                | Self::OutOfMemory
                | Self::ReadOnly
                | Self::Flush
                | Self::Failover
                | Self::Switchover
                | Self::ShardFrozen
        )
    }

    /// Whether nothing gets through, either way.
    pub(super) fn isolates(self) -> bool {
        matches!(
            self,
            Self::Refused | Self::HalfOpen | Self::Restart | Self::Frozen
        )
    }
}
