//! The typed handle: what the macros do, as methods.

mod cache;
mod errors;
#[cfg(feature = "bloom")]
mod filter;
mod read;
mod warm;
mod write;

pub use cache::Cache;
pub use errors::{Errors, ErrorsOf};
pub use warm::{Progress, Readiness, Warmup, WarmupState};
