//! What the library needs from the async runtime: clocks, a way to notice an unpolled future, tasks
//! that outlive their callers, and a way to run a future for a plain function.

pub(crate) mod blocking;
mod clock;
mod detached;
mod opaque;
mod own_line;
mod poll_watchdog;
mod uptime;

pub use clock::{Clock, ManualClock};
pub(crate) use clock::{CoarseTime, EarliestTime, LatestTime, MonoTime, Now, TtlTime, nanos};
pub(crate) use detached::DetachedTasks;
pub(crate) use opaque::{Opaque, OpaqueArc};
pub(crate) use own_line::OwnLine;
pub(crate) use poll_watchdog::{CHECK_INTERVAL, PollWatchdog};
