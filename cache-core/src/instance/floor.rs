//! How old a value may be: a call must be given one that reflects every write before its *floor*.
//!
//! Heartbeats vouch for the writes that have reached the store, and feeds for the origin's changes.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::state::Instance;
use crate::config::Policy;
use crate::entry::{Dependencies, Entry, Floor, Source, UnconfirmedLimit, Verdict};
use crate::l2::L2;
use crate::runtime::{MonoTime, Now, nanos};

/// For this share of the allowed age, the last heartbeat vouches for every key. In the rest of it,
/// keys give up on that one after another.
pub(crate) const TRUSTED_FRACTION: f64 = 0.6;

/// A read of an entry, as far as it matters while a feed is behind.
pub(crate) struct FeedCheck<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) key: &'a str,
    pub(crate) entry: &'a Entry,
    pub(crate) source: Source,
    /// When the call began, or `MAX` if that is now.
    pub(crate) began: MonoTime,
    /// Whether it is made by the body of another cached function.
    pub(crate) is_nested: bool,
}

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

    /// Until when the feeds vouch for every entry that a call can find, unless it is invalidated.
    #[inline]
    pub(crate) fn feeds_hold_until(&self, policy: &Policy, entry: Option<&Entry>) -> MonoTime {
        match self.feeds.complete_until() {
            Some(MonoTime::MAX) => MonoTime::MAX,
            Some(complete) => complete + limit_of(policy, entry).degraded / 2,
            None => MonoTime::default(),
        }
    }

    /// What becomes of a `verdict` once [`Self::feeds_hold_until`] has passed. Redis lacks the feed's
    /// invalidations just as L1 does, so all that counts is when the entry's load began.
    #[cold]
    pub(crate) fn judge_behind_feed(
        &self,
        verdict: Verdict,
        read: &FeedCheck<'_>,
        now: Now,
    ) -> Verdict {
        let (entry, began) = (read.entry, read.began.min(now.mono));
        let limit = limit_of(read.policy, Some(entry)).in_outage;
        let lag = self.feeds.complete_until().map(|it| began.since(it));
        let lag = lag.unwrap_or(began.since(MonoTime::default()).saturating_add(limit));

        // Ages add up when one value is made from another, so each of the two gets half of the limit.
        let for_inputs = entry.dependencies().map_or(Duration::ZERO, |_| limit / 2);
        let allowed = if read.is_nested { limit / 2 } else { limit };
        let since_load = entry.lifetime.age(now.ttl) + entry.lifetime.load_time();
        let age = since_load.saturating_sub(now.mono.since(began));
        let hash = xxh3_64(read.key.as_bytes());
        if is_trusted(allowed, lag, hash)
            || age <= since_step(allowed.saturating_sub(for_inputs), lag, hash)
        {
            return verdict.no_longer_than(now.mono);
        }
        self.feeds.log_behind(now.mono);
        // A database that is down cuts off its feed too, and that is what `stale_if_error` is for.
        let stale_for = lag.min(age).saturating_sub(allowed);
        let may_stand_in = read.policy.stale_if_error.is_some_and(|it| stale_for < it)
            && verdict != Verdict::Miss
            && read.source != Source::JustMade
            && !entry.is_negative();
        if may_stand_in {
            Verdict::KeepAsFallback
        } else {
            Verdict::Miss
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

/// The limits of a cache, and of the caches that its `entry` was made from.
fn limit_of(policy: &Policy, entry: Option<&Entry>) -> UnconfirmedLimit {
    let own = UnconfirmedLimit::of(policy);
    let inputs = entry.and_then(Entry::dependencies);
    inputs.map_or(own, |it| own.and(it.unconfirmed))
}

/// A floor that is at most `age` ago.
#[cold]
fn unconfirmed_floor(age: Duration, confirmed: MonoTime, key: &str, now: MonoTime) -> MonoTime {
    let (silence, hash) = (now.since(confirmed), xxh3_64(key.as_bytes()));
    if is_trusted(age, silence, hash) {
        return now.window_start(age);
    }
    now.window_start(since_step(age, silence, hash))
}

/// Whether a confirmation that came `silence` ago still vouches for the key with this `hash`.
fn is_trusted(age: Duration, silence: Duration, hash: u64) -> bool {
    let share = f64::from((hash >> 32) as u32) / f64::from(u32::MAX);
    silence.as_secs_f64()
        <= age.as_secs_f64() * (TRUSTED_FRACTION + (1.0 - TRUSTED_FRACTION) * share)
}

/// How long ago the key with this `hash` was last due for a load. Each key reloads once when
/// confirmation lapses, and then every `age`, offset by its hash, so that the loads are spread evenly.
fn since_step(age: Duration, silence: Duration, hash: u64) -> Duration {
    let period = nanos(age).max(1);
    let since_step = nanos(silence).saturating_add(hash % period) % period;
    Duration::from_nanos(since_step).min(silence)
}
