//! The state of all the limits on one cache's origin.

use std::sync::Arc;

use super::failures::{FailingKeys, OriginBreaker};
use super::permits::LoadPermits;
use super::rate::Rate;

#[derive(Default)]
pub(crate) struct OriginLimits {
    pub(crate) permits: Arc<LoadPermits>,
    pub(crate) rate: Rate,
    pub(crate) breaker: OriginBreaker,
    pub(crate) failing: FailingKeys,
}
