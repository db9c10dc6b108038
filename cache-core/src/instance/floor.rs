//! How old a value may be: a call must be given one that reflects every write before its *floor*.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::state::Instance;
use crate::config::Policy;
use crate::entry::{Entry, UnconfirmedLimit};
use crate::runtime::{MonoTime, nanos};

/// For this share of the allowed age, the last heartbeat vouches for every key. In the rest of it,
/// keys give up on that one after another.
const SURE_SHARE: f64 = 0.6;

impl Instance {
    /// The floor of a call for `key` that begins `now`. `None` if that means every write so far: the
    /// cache is strict, and there is no lease.
    #[inline]
    pub(crate) fn floor(&self, policy: &Policy, key: &str, now: MonoTime) -> Option<MonoTime> {
        if now >= self.lease_end(policy.is_strict()) {
            return None;
        }
        let confirmed = self.confirmed();
        if now.since(confirmed) <= policy.degraded_ttl / 2 {
            return Some(now.window_start(policy.degraded_ttl));
        }
        Some(unconfirmed_floor(
            self.allowed_age(UnconfirmedLimit::of(policy)),
            confirmed,
            key,
            now,
        ))
    }

    /// Until when `entry`, which reflects every write before `as_of`, is surely above the floor.
    pub(crate) fn above_floor_until(
        &self,
        policy: &Policy,
        entry: &Entry,
        as_of: MonoTime,
    ) -> MonoTime {
        let lease_end = self.lease_end(policy.is_strict() || entry.is_strict());
        let inputs = entry.dependencies.as_ref();
        let age = inputs
            .map_or(Duration::MAX, |it| it.unconfirmed.degraded)
            .min(policy.degraded_ttl);
        (as_of.min(self.confirmed()) + age / 2).min(lease_end)
    }

    /// Whether `entry`, which reflects every write before `as_of`, is older than a cache that it was
    /// made from allows a call that `began` then.
    #[inline]
    pub(crate) fn is_too_old_for_inputs(
        &self,
        policy: &Policy,
        entry: &Entry,
        as_of: MonoTime,
        began: MonoTime,
    ) -> bool {
        entry.dependencies.as_ref().is_some_and(|inputs| {
            let own = UnconfirmedLimit::of(policy);
            let both = own.and(inputs.unconfirmed);
            both != own
                && as_of
                    < began
                        .min(self.clock.mono_time())
                        .window_start(self.allowed_age(both))
        })
    }

    /// Whether every write to a strict cache that returned before `time` has been applied here.
    pub(crate) fn has_had_lease_since(&self, time: MonoTime) -> bool {
        let l2 = self.l2.as_ref();
        l2.is_none_or(|l2| l2.subscriber.leases.is_held_since(time, &self.clock))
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
    if now.since(confirmed) <= age.mul_f64(SURE_SHARE + (1.0 - SURE_SHARE) * share) {
        return now.window_start(age);
    }
    // The first step comes as the heartbeat stops vouching, and the second at the key's own time.
    let since_step = (nanos(now.since(confirmed)) + hash % nanos(age).max(1)) % nanos(age).max(1);
    let step = now.window_start(Duration::from_nanos(since_step));
    step.max(confirmed + Duration::from_nanos(1))
}
