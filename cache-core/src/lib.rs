//! A two-level cache for async services.

mod clock;
mod codec;
mod config;
mod key;
mod memory;
pub mod store;

pub use clock::{Clock, ManualClock};
pub use codec::Codec;
pub use config::{Config, ConfigError, Consistency, L1Policy, Settings};
pub use key::Secret;
pub use memory::MemoryStore;
