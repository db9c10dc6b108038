//! How long an entry lives: pure functions of the entry, a policy and the time.

use std::time::Duration;

use crate::config::Policy;
use crate::runtime::TtlTime;
use crate::store::{StoreTime, Stored};

/// XFetch scales with the load time. A load that takes no time would never be refreshed early.
const SHORTEST_LOAD: Duration = Duration::from_millis(10);

/// What a TTL that counts down to an expiry may be off by, through rounding and hosts' clocks.
const COUNTDOWN_SLACK: Duration = Duration::from_secs(2);

/// The largest `f64` below 1.
const HIGHEST_RANDOM: f64 = 1.0 - f64::EPSILON / 2.0;

/// Which window of its life an entry is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Freshness {
    Fresh,
    /// It may be served while someone finds a newer one.
    StaleWhileRevalidate,
    /// It may be served in the place of a load that fails.
    StaleIfError,
    Expired,
}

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

/// An entry's times, tied to this instance's monotonic clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lifetime {
    pub(crate) times: Times,
    /// When the entry came to this instance, on either clock.
    arrived: (TtlTime, StoreTime),
    l1_until: TtlTime,
}

impl Lifetime {
    pub(crate) fn new(times: Times, policy: &Policy, arrived: (TtlTime, StoreTime)) -> Self {
        Self {
            times,
            arrived,
            l1_until: arrived.0 + jittered(policy.l1_ttl, policy),
        }
    }

    /// For an entry that only L1 has, and so ends with its L1 TTL.
    pub(crate) fn only_in_l1(mut self, policy: &Policy) -> Self {
        self.times.limit_to(self.store_time(self.l1_until), policy);
        self
    }

    pub(crate) fn age(&self, now: TtlTime) -> Duration {
        self.store_time(now).since(self.times.written)
    }

    /// How much longer the entry is fresh.
    pub(crate) fn fresh_for(&self, policy: &Policy, now: TtlTime) -> Duration {
        self.fresh_until(policy).since(self.store_time(now))
    }

    /// How much longer it is fresh in L1, and in L2.
    pub(crate) fn fresh_for_by_level(&self, policy: &Policy, now: TtlTime) -> (Duration, Duration) {
        let in_l2 = self.fresh_for(policy, now);
        (in_l2.min(self.l1_until(policy).since(now)), in_l2)
    }

    /// How long ago its freshness ran out.
    pub(crate) fn stale_for(&self, policy: &Policy, now: TtlTime) -> Duration {
        self.store_time(now).since(self.fresh_until(policy))
    }

    /// Whether it lasts no longer than `ttl`, which a reader has just taken from its value.
    ///
    /// That TTL may be a fixed span, or may count down to an expiry. Only an entry whose writer
    /// also took its TTL from the value gets the benefit of that doubt.
    pub(super) fn is_within(&self, ttl: Duration, now: TtlTime) -> bool {
        let Times {
            written,
            fresh_until,
            ..
        } = self.times;
        let left = fresh_until.since(self.store_time(now));
        fresh_until.since(written) <= ttl
            || (self.times.has_own_ttl && left <= ttl.saturating_add(COUNTDOWN_SLACK))
    }

    pub(super) fn has_outlived_own_ttl(&self, now: TtlTime) -> bool {
        self.times.has_own_ttl && self.store_time(now) >= self.times.fresh_until
    }

    /// How much longer anyone may be served the entry.
    pub(crate) fn usable_for(&self, now: TtlTime) -> Duration {
        self.times.usable_until.since(self.store_time(now))
    }

    /// `purged` is when a soft purge reached the entry on this instance.
    #[inline]
    pub(crate) fn freshness(
        &self,
        policy: &Policy,
        now: TtlTime,
        purged: Option<TtlTime>,
    ) -> Freshness {
        let store_now = self.store_time(now);
        let fresh_until = self.fresh_until(policy);
        let fresh_until = purged.map_or(fresh_until, |at| {
            fresh_until.min(self.store_time(at.min(now)))
        });
        if store_now < fresh_until {
            return Freshness::Fresh;
        }
        if store_now >= self.times.usable_until {
            return Freshness::Expired;
        }
        self.past_fresh(policy, store_now.since(fresh_until))
    }

    /// Past its L1 TTL an entry counts as having only just gone stale, though L2 may have it fresh.
    #[inline]
    pub(crate) fn freshness_in_l1(
        &self,
        policy: &Policy,
        now: TtlTime,
        purged: Option<TtlTime>,
    ) -> Freshness {
        match self.freshness(policy, now, purged) {
            Freshness::Fresh if now >= self.l1_until(policy) => {
                self.past_fresh(policy, Duration::ZERO)
            }
            freshness => freshness,
        }
    }

    /// XFetch (Vattani, Chierichetti and Lowenstein, 2015): each read refreshes with a chance that
    /// grows as the deadline nears. `random` is uniform in `[0, 1)`.
    pub(crate) fn is_refresh_due(&self, policy: &Policy, now: TtlTime, random: f64) -> bool {
        let is_due = |beta| self.lead(beta, random) >= self.fresh_for(policy, now).as_secs_f64();
        !self.times.negative && policy.early_refresh.is_some_and(is_due)
    }

    /// For how long a fresh entry stays fresh in L1, and is certain not to be refreshed early.
    pub(crate) fn surely_fresh_for(&self, policy: &Policy, now: TtlTime) -> Duration {
        let lead = policy
            .early_refresh
            .map_or(0.0, |beta| self.lead(beta, HIGHEST_RANDOM));
        let lead = Duration::try_from_secs_f64(lead).unwrap_or(Duration::MAX);
        let in_l1 = self.l1_until(policy).since(now);
        self.fresh_for(policy, now).saturating_sub(lead).min(in_l1)
    }

    /// Whether L1 has no more use for the entry, under any policy.
    pub(crate) fn is_over_in_l1(&self, now: TtlTime) -> bool {
        let can_be_stale = self.times.usable_until > self.times.fresh_until;
        self.usable_for(now).is_zero() || (!can_be_stale && now >= self.l1_until)
    }

    #[inline]
    fn store_time(&self, time: TtlTime) -> StoreTime {
        self.arrived.1 + time.since(self.arrived.0)
    }

    /// The reader's own TTL counts too, so that neither a put nor a reload escapes it.
    #[inline]
    fn fresh_until(&self, policy: &Policy) -> StoreTime {
        self.times
            .fresh_until
            .min(self.times.written + ttl(policy, self.times.negative))
    }

    fn l1_until(&self, policy: &Policy) -> TtlTime {
        self.l1_until.min(self.arrived.0 + policy.l1_ttl)
    }

    /// How many seconds early XFetch refreshes.
    fn lead(&self, beta: f64, random: f64) -> f64 {
        self.times.load_time().max(SHORTEST_LOAD).as_secs_f64() * beta * -(1.0 - random).ln()
    }

    fn past_fresh(&self, policy: &Policy, by: Duration) -> Freshness {
        let within =
            |window: Option<Duration>| !self.times.negative && window.is_some_and(|it| by < it);
        if within(policy.stale_while_revalidate) {
            Freshness::StaleWhileRevalidate
        } else if within(policy.stale_if_error) {
            Freshness::StaleIfError
        } else {
            Freshness::Expired
        }
    }
}

#[inline]
fn ttl(policy: &Policy, negative: bool) -> Duration {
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

fn jittered(ttl: Duration, policy: &Policy) -> Duration {
    ttl.saturating_sub(ttl.mul_f64(policy.jitter * fastrand::f64()))
}
