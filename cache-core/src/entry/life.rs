//! How long an entry lives: pure functions of the entry, a policy and the time.

use std::time::Duration;

use crate::clock::Moment;
use crate::config::Policy;

/// An entry's deadlines on this instance's clock. Each is exclusive: at it, the entry is gone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Life {
    /// When the entry came to this instance.
    arrived: Moment,
    age_on_arrival: Duration,
    fresh_until: Moment,
    l1_until: Moment,
    negative: bool,
}

impl Life {
    /// The life of an answer that the origin has just given.
    pub(crate) fn begin(policy: &Policy, negative: bool, now: Moment) -> Self {
        let fresh_for = jittered(ttl(policy, negative), policy);
        Self::resume(policy, negative, now, Duration::ZERO, fresh_for)
    }

    /// The life of an entry that is `age` old, and fresh for another `fresh_for`.
    pub(crate) fn resume(
        policy: &Policy,
        negative: bool,
        now: Moment,
        age: Duration,
        fresh_for: Duration,
    ) -> Self {
        Self {
            arrived: now,
            age_on_arrival: age,
            fresh_until: now + fresh_for,
            l1_until: now + jittered(policy.l1_ttl, policy).min(fresh_for),
            negative,
        }
    }

    pub(crate) fn age(&self, now: Moment) -> Duration {
        self.age_on_arrival.saturating_add(now.since(self.arrived))
    }

    /// The reader's own TTL counts too, so that neither a put nor a reload escapes it.
    pub(crate) fn is_fresh(&self, policy: &Policy, now: Moment) -> bool {
        now < self.fresh_until && self.age(now) < ttl(policy, self.negative)
    }

    pub(crate) fn is_fresh_in_l1(&self, policy: &Policy, now: Moment) -> bool {
        now < self.l1_until && now < self.arrived + policy.l1_ttl && self.is_fresh(policy, now)
    }

    /// For how long after its arrival the entry is fresh.
    pub(crate) fn fresh_for(&self) -> Duration {
        self.fresh_until.since(self.arrived)
    }

    /// For how long after its arrival L1 has a use for the entry.
    pub(crate) fn kept_in_l1_for(&self) -> Duration {
        self.l1_until.since(self.arrived)
    }
}

fn ttl(policy: &Policy, negative: bool) -> Duration {
    if negative {
        policy.negative_ttl
    } else {
        policy.l2_ttl
    }
}

fn jittered(ttl: Duration, policy: &Policy) -> Duration {
    ttl.saturating_sub(ttl.mul_f64(policy.jitter * fastrand::f64()))
}
