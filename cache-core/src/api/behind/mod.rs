//! Write-behind: a write returns once the store has it, and reaches the origin later, in a batch.
//!
//! [`WriteBehind`] keeps the last value of each key, and [`Counters`] the sum of its increments.
//! Both need `write_behind = true` in their cache's settings. The origin gets each write at least
//! once, through a *sink* that uses [`Update::sequence`] to make a repeat harmless.

mod backlog;
mod counters;
mod values;

pub use backlog::DeadLetter;
pub use counters::{Counters, Tally};
pub use values::WriteBehind;

pub use crate::write_behind::{Error, ErrorKind, Update};
