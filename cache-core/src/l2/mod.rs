//! The second level: an instance's use of its store, under deadlines and a breaker, and how it
//! follows its fleet.

mod backlog;
mod breaker;
mod budget;
mod cache;
mod claims;
mod client;
mod decode;
mod dependencies;
mod heartbeat;
mod leases;
mod level;
mod offset;
mod outbox;
mod queue;
mod recent_writes;
mod sequence;
mod slots;
mod span_outcome;
mod stamps;
mod subscriber;
mod touches;

pub(crate) use budget::Budget;
pub(crate) use cache::{L2Cache, Unavailable};
pub(crate) use claims::ClaimGuard;
pub(crate) use client::Unanswered;
pub(crate) use decode::{Fetched, NoEntry};
pub(crate) use dependencies::ChangedInputs;
pub(crate) use level::L2;
pub(crate) use queue::{InvalidationQueue, MAX_TARGETS, Queued};
pub(crate) use stamps::StampSnapshot;
pub(crate) use subscriber::Inbox;
