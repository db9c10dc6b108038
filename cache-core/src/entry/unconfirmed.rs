//! The age limits that apply while an instance might be missing invalidations.

use std::time::Duration;

use crate::config::Policy;

/// How old a value may be on an instance that might be missing invalidations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct UnconfirmedLimit {
    pub(crate) degraded: Duration,
    /// While the store is down. It is never the shorter.
    pub(crate) in_outage: Duration,
}

impl UnconfirmedLimit {
    pub(crate) const NONE: Self = Self {
        degraded: Duration::MAX,
        in_outage: Duration::MAX,
    };

    pub(crate) fn of(policy: &Policy) -> Self {
        let outage_ttl = policy.outage_ttl.filter(|_| !policy.is_strict());
        Self {
            degraded: policy.degraded_ttl,
            in_outage: outage_ttl.unwrap_or_default().max(policy.degraded_ttl),
        }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            degraded: self.degraded.min(other.degraded),
            in_outage: self.in_outage.min(other.in_outage),
        }
    }
}
