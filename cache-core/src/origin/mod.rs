//! The limits that protect an origin. They are kept per cache and instance, so they hold while the
//! store is down.

mod error;
mod failures;
mod nesting;
mod places;
mod rate;

use std::sync::Arc;

pub use error::{LoadError, LoadErrorKind};
pub(crate) use nesting::Nesting;
pub(crate) use places::{Place, Places};

use self::failures::{Breaker, FailingKeys};
use self::rate::Rate;

#[derive(Default)]
pub(crate) struct Origin {
    pub(crate) places: Arc<Places>,
    pub(crate) rate: Rate,
    pub(crate) breaker: Breaker,
    pub(crate) failing: FailingKeys,
}
