//! The second level: an instance's use of its store, under deadlines and a breaker, and how it
//! follows its fleet.

mod breaker;
mod budget;
mod cache;
mod claims;
mod client;
mod decode;
mod dependencies;
mod heartbeat;
mod inbox;
mod leases;
mod level;
mod offset;
mod outbox;
mod sequence;
mod slots;
mod span_outcome;
mod stamps;
mod subscriber;

pub(crate) use budget::Budget;
pub(crate) use cache::{L2Cache, Unavailable};
pub(crate) use claims::ClaimGuard;
pub(crate) use client::Unanswered;
pub(crate) use decode::{Fetched, NoEntry};
pub(crate) use inbox::Inbox;
pub(crate) use level::L2;
pub(crate) use outbox::{MAX_TARGETS, Repeats};
pub(crate) use stamps::StampSnapshot;
