//! The limits that protect an origin. They are kept per cache and instance, so they hold while the
//! store is down.

mod error;
mod failures;
mod limits;
mod nesting;
mod permits;
mod rate;

pub use error::{LoadError, LoadErrorKind};
pub(crate) use limits::OriginLimits;
pub(crate) use nesting::Nesting;
pub(crate) use permits::{LoadPermit, LoadPermits};
