//! The two shop programs and the tutorial's service, as processes.

mod alone;
mod fleet;
mod front;
mod monitoring;
mod tutorial;
