//! A two-level cache for async services.

mod clock;
mod memory;
pub mod store;

pub use clock::{Clock, ManualClock};
pub use memory::MemoryStore;
