//! The three ways to invalidate.

use std::time::Duration;

use crate::store::{Invalidation, Target};

/// No replica is further behind, and a hold-off is kept in memory for as long as it lasts.
const LONGEST_HOLD_OFF: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Default)]
pub(super) enum EvictMode {
    #[default]
    Evict,
    Purge,
    HoldOff(Duration),
}

impl EvictMode {
    /// A purge would go on serving the old row, so a hold-off wins.
    pub(super) fn soften(&mut self) {
        if matches!(self, Self::Evict) {
            *self = Self::Purge;
        }
    }

    pub(super) fn at(self, target: Target) -> Invalidation {
        match self {
            Self::Evict => Invalidation::Evict(target),
            Self::Purge => Invalidation::Purge(target),
            Self::HoldOff(span) => Invalidation::HoldOff(target, span.min(LONGEST_HOLD_OFF)),
        }
    }
}
