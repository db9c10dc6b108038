//! Write-behind: a write returns once the store has it, and reaches the origin later, in a batch.
//!
//! [`WriteBehind`] keeps the last value of each key, and [`Counters`] the sum of its increments.
//! Both need `write_behind = true` in their cache's settings. The origin gets each write at least
//! once, through a *sink* that uses [`Update::sequence`] to make a repeat harmless.

mod counters;
mod dead;
mod drain;
mod error;
mod flusher;
pub(crate) mod format;
mod lane;
mod outbox;
mod sink;
mod values;

pub use counters::{Counters, Tally};
pub use dead::DeadLetter;
pub use error::{Error, ErrorKind};
pub(crate) use lane::Lanes;
pub(crate) use outbox::Outbox;
pub use sink::Update;
pub use values::WriteBehind;
