//! What the settings of one cache ask of the values that are made from its entries.

use std::time::Duration;

use crate::config::Policy;
use crate::entry::{Times, UnconfirmedLimit};
use crate::store::StoreTime;

/// Knows the settings under which an instance's code reads each cache.
pub(crate) trait Readers: Send + Sync {
    /// The policy of the cache with this escaped name. A caller that `has_body` gets `None` while no
    /// code that reads the cache is known, since that code could ask for anything.
    fn input_policy(&self, cache: &str, has_body: bool) -> Option<InputPolicy>;
}

/// What the readers of a cache ask. Of several limits it has the shortest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct InputPolicy {
    /// `None` if no entry will do: the cache is bypassed, or its readers want different versions.
    pub(crate) version: Option<u32>,
    ttl: Duration,
    negative_ttl: Duration,
    /// Whether all its readers are, so that a value which is made from it now would be.
    pub(crate) is_strict: bool,
    pub(crate) unconfirmed: UnconfirmedLimit,
}

impl InputPolicy {
    pub(crate) fn of(policy: &Policy) -> Self {
        Self {
            version: (!policy.bypass).then_some(policy.version),
            ttl: policy.l2_ttl,
            negative_ttl: policy.negative_ttl,
            is_strict: policy.is_strict(),
            unconfirmed: UnconfirmedLimit::of(policy),
        }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            version: self.version.filter(|_| self.version == other.version),
            ttl: self.ttl.min(other.ttl),
            negative_ttl: self.negative_ttl.min(other.negative_ttl),
            is_strict: self.is_strict && other.is_strict,
            unconfirmed: self.unconfirmed.and(other.unconfirmed),
        }
    }

    /// When an entry of the cache stops being fresh.
    pub(crate) fn fresh_until(&self, times: &Times) -> StoreTime {
        let ttl = if times.negative {
            self.negative_ttl
        } else {
            self.ttl
        };
        times.fresh_until.min(times.written + ttl)
    }
}
