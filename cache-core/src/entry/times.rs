//! An entry's deadlines, as they are stored.

use std::time::Duration;

use crate::config::Policy;
use crate::store::{StoreTime, Stored};

/// An entry's times, as the fleet shares them. Each deadline is exclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Times {
    pub(crate) written: StoreTime,
    pub(crate) fresh_until: StoreTime,
    pub(crate) usable_until: StoreTime,
    /// How long the load took.
    pub(crate) load_micros: u32,
    /// Whether the entry is a negative one, which has other TTLs.
    pub(crate) negative: bool,
    /// Whether its TTL came from the value.
    pub(crate) has_own_ttl: bool,
    /// Whether its load made cached reads with `follow_nested` off.
    pub(crate) has_unlisted_reads: bool,
}

impl Times {
    /// The times of an answer that the origin gives at `written`. `longest` is a TTL of its own.
    pub(crate) fn new(
        policy: &Policy,
        negative: bool,
        written: StoreTime,
        longest: Duration,
        load_time: Duration,
    ) -> Self {
        let fresh_until = written + jittered(ttl(policy, negative).min(longest), policy);
        Self {
            written,
            fresh_until,
            usable_until: fresh_until + stale_window(policy, negative),
            load_micros: u32::try_from(load_time.as_micros()).unwrap_or(u32::MAX),
            negative,
            has_own_ttl: longest != Duration::MAX,
            has_unlisted_reads: false,
        }
    }

    /// Ends its freshness at `deadline` if that is earlier. Its stale window then begins there.
    pub(crate) fn limit_to(&mut self, deadline: StoreTime, policy: &Policy) {
        self.fresh_until = self.fresh_until.min(deadline);
        self.usable_until = self.fresh_until + stale_window(policy, self.negative);
    }

    pub(crate) fn note_unlisted_reads(&mut self) {
        self.has_unlisted_reads = true;
    }

    pub(crate) fn load_time(&self) -> Duration {
        Duration::from_micros(self.load_micros.into())
    }

    /// Whether its load began before its server lost writes. A strict reader trusts no replay of those.
    pub(crate) fn may_lack_a_lost_write(&self, stored: &Stored, is_strict: bool) -> bool {
        let replayed_before = is_strict.then_some(stored.replayed_before);
        let before = stored.void_before.max(replayed_before.unwrap_or_default());
        before != StoreTime::default() && self.written < before + self.load_time()
    }
}

#[inline]
pub(super) fn ttl(policy: &Policy, negative: bool) -> Duration {
    if negative {
        policy.negative_ttl
    } else {
        policy.l2_ttl
    }
}

/// A negative entry is never served stale: that would answer a failure with "there is no such thing".
pub(crate) fn stale_window(policy: &Policy, negative: bool) -> Duration {
    let window = policy.stale_while_revalidate.max(policy.stale_if_error);
    window.filter(|_| !negative).unwrap_or_default()
}

pub(super) fn jittered(ttl: Duration, policy: &Policy) -> Duration {
    ttl.saturating_sub(ttl.mul_f64(policy.jitter * fastrand::f64()))
}
