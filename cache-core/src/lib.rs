//! A two-level cache for async services.

mod clock;
pub mod store;

pub use clock::{Clock, ManualClock};
