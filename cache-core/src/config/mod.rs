//! Settings from a config file and from code, and how they merge into the `Policy` of a cache.

mod choice;
mod document;
mod error;
mod layers;
mod names;
mod scalar;
mod settings;
mod table;
#[cfg(test)]
mod tests;

pub use choice::{AfterFailover, Codec, Consistency, L1Policy};
pub use error::ConfigError;
pub use layers::Config;
pub(crate) use settings::Policy;
pub use settings::Settings;
