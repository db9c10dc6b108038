//! The second level: an instance's use of its store, under deadlines and a breaker, and how it
//! follows its fleet.

mod backlog;
mod breaker;
mod budget;
mod cache;
mod claims;
mod client;
mod decode;
mod deferred;
mod follower;
mod heartbeat;
mod leases;
mod level;
mod offset;
mod queue;
mod sequence;
mod slots;
mod span_outcome;
mod stamps;
mod touches;

pub(crate) use budget::Budget;
pub(crate) use cache::{L2Cache, Unavailable};
pub(crate) use claims::ClaimGuard;
pub(crate) use client::Unanswered;
pub(crate) use decode::{Fetched, NoEntry};
pub(crate) use follower::Inbox;
pub(crate) use level::L2;
pub(crate) use queue::{InvalidationQueue, MAX_TARGETS};
pub(crate) use stamps::StampSnapshot;
