//! The two shop programs, as processes.

mod alone;
mod fleet;
mod front;
mod monitoring;
