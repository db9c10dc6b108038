//! What an operator or the code may set, and how the layers become one cache's policy.

mod choice;
mod document;
mod error;
mod kind;
mod layers;
mod scalar;
mod settings;
mod table;
#[cfg(test)]
mod tests;

pub use choice::{Codec, Consistency, L1Policy};
pub use error::ConfigError;
pub use layers::Config;
pub(crate) use settings::Policy;
pub use settings::Settings;
