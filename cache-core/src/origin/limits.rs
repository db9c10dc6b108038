//! The state of all the limits on one cache's origin.

use std::sync::Arc;

use super::failures::{Breaker, FailingKeys};
use super::permits::LoadPermits;
use super::rate::Rate;

#[derive(Default)]
pub(crate) struct Origin {
    pub(crate) places: Arc<LoadPermits>,
    pub(crate) rate: Rate,
    pub(crate) breaker: Breaker,
    pub(crate) failing: FailingKeys,
}
