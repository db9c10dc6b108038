//! How old a value may be: a call must be given one that reflects every write before its *floor*.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::state::Instance;
use crate::config::Policy;
use crate::entry::{Dependencies, Floor, UnconfirmedLimit};
use crate::l2::L2;
use crate::runtime::{MonoTime, nanos};

/// For this share of the allowed age, the last heartbeat vouches for every key. In the rest of it,
/// keys give up on that one after another.
const TRUSTED_FRACTION: f64 = 0.6;

impl Instance {
    /// The floor of a call for `key` that begins `now`. `None` if that means every write so far: the
    /// cache is strict, and there is no lease.
    #[inline]
    pub(crate) fn floor(&self, policy: &Policy, key: &str, now: MonoTime) -> Option<Floor> {
        let (lease_end, confirmed) = (self.lease_end(policy.is_strict()), self.confirmed());
        let holds_until = lease_end.min(confirmed + policy.degraded_ttl / 2);
        if now < holds_until {
            return Some(Floor {
                since: now.window_start(policy.degraded_ttl),
                holds_until,
            });
        }
        let age = self.allowed_age(UnconfirmedLimit::of(policy));
        (now < lease_end).then(|| Floor::at(unconfirmed_floor(age, confirmed, key, now)))
    }

    /// The floor that the caches which an entry was made from add, for a call that `began` then.
    pub(crate) fn floor_of_inputs(
        &self,
        policy: &Policy,
        inputs: &Dependencies,
        began: MonoTime,
    ) -> Floor {
        let has_had_lease = |l2: &L2| l2.subscriber.leases.is_held_since(began, &self.clock);
        if inputs.list.is_strict && !self.l2.as_ref().is_none_or(has_had_lease) {
            return Floor::at(began);
        }
        let own = UnconfirmedLimit::of(policy);
        let both = own.and(inputs.unconfirmed);
        let since = (both != own).then(|| {
            began
                .min(self.clock.mono_time())
                .window_start(self.allowed_age(both))
        });
        Floor {
            since: since.unwrap_or_default(),
            holds_until: self
                .lease_end(inputs.list.is_strict)
                .min(self.confirmed() + both.degraded / 2),
        }
    }

    fn allowed_age(&self, limit: UnconfirmedLimit) -> Duration {
        let is_down = self.l2.as_ref().is_some_and(|l2| l2.client.is_down());
        if is_down {
            limit.in_outage
        } else {
            limit.degraded
        }
    }

    /// When the lease ends, or `MAX` if the cache needs none.
    fn lease_end(&self, is_strict: bool) -> MonoTime {
        let strict = self.l2.as_ref().filter(|_| is_strict);
        strict.map_or(MonoTime::MAX, |l2| l2.subscriber.leases.own_until())
    }
}

/// A floor that is at most `age` ago. It moves in steps of `age`, at times that differ from key to
/// key, so that the loads of an outage are spread evenly.
#[cold]
fn unconfirmed_floor(age: Duration, confirmed: MonoTime, key: &str, now: MonoTime) -> MonoTime {
    let hash = xxh3_64(key.as_bytes());
    let share = f64::from((hash >> 32) as u32) / f64::from(u32::MAX);
    if now.since(confirmed) <= age.mul_f64(TRUSTED_FRACTION + (1.0 - TRUSTED_FRACTION) * share) {
        return now.window_start(age);
    }
    // The first step comes as the heartbeat stops vouching, and the second at the key's own time.
    let since_step = (nanos(now.since(confirmed)) + hash % nanos(age).max(1)) % nanos(age).max(1);
    let step = now.window_start(Duration::from_nanos(since_step));
    step.max(confirmed + Duration::from_nanos(1))
}
