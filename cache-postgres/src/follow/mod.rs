//! The feed's task. Every instance watches the slot, and the one that holds it is the leader.

mod batch;
mod clears;
mod decoder;
mod failures;
mod feed;
mod handover;
mod lag;
mod leader;
mod overload;
mod projection;
mod report;
mod spare;
mod takeover;
mod task;
mod upkeep;
mod watcher;

pub(crate) use feed::Feed;
pub(crate) use report::Report;
pub(crate) use task::Task;
