//! The second level: an instance's use of its store, under deadlines and a breaker, and how it
//! follows its fleet.

mod backlog;
mod breaker;
mod budget;
mod cache;
mod claims;
mod client;
mod deferred;
mod follower;
mod heartbeat;
mod leases;
mod observe;
mod offset;
mod queue;
mod sequence;
mod touches;
mod verify;

pub(crate) use budget::Budget;
pub(crate) use cache::{L2, StampSnapshot, Unavailable};
pub(crate) use claims::{CLAIM_TTL, ClaimGuard};
pub(crate) use client::{Link, Unanswered};
pub(crate) use queue::{CAPACITY, Queue};
