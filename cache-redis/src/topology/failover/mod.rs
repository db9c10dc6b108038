//! Notices that a primary has restarted or been replaced, and decides what the lost writes cost.
//!
//! The control hash has a [`Record`] of the primaries. Each heartbeat compares it with what the
//! instance has [`Observed`]. [`decide`] is a pure function of the two, and `heartbeat.lua` applies
//! its [`Change`] only if the record is still the same.

mod cost;
mod decision;
mod losses;
mod observed;
mod progress;
mod record;
mod roster;
#[cfg(test)]
mod tests;

pub(crate) use decision::{Change, decide};
#[cfg(feature = "cli")]
pub(crate) use losses::Loss;
pub(crate) use losses::Losses;
pub(crate) use observed::{News, Observed, ObservedPrimary};
pub(crate) use progress::{Progress, Seen};
pub(crate) use record::Record;
