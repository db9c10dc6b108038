//! How long an entry lives: pure functions of the entry, a policy and the time.

use std::time::Duration;

use super::times::{Times, jittered, stale_window, ttl};
use crate::config::Policy;
use crate::runtime::{TtlTime, nanos};
use crate::store::StoreTime;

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

/// An entry's times on this instance's clock. All but the first are ages of the entry.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub(crate) struct Lifetime {
    /// In nanoseconds. It is negative if the entry is older than the instance.
    written: i64,
    /// When the entry came to this instance.
    arrived: Age,
    fresh_until: Age,
    usable_until: Age,
    l1_until: Age,
    load_millis: u16,
    /// [`NEGATIVE`], [`OWN_TTL`], and below those the millisecond within its [`DATE_PERIOD`] at which it
    /// was written, on the store's clock.
    bits: u16,
}

const NEGATIVE: u16 = 1 << 15;
const OWN_TTL: u16 = 1 << 14;
/// In milliseconds.
const DATE_PERIOD: u16 = 1 << 14;

/// A span in four bytes, rounded down: to milliseconds up to 24 days, and past that to seconds.
#[derive(Clone, Copy, Debug)]
struct Age(u32);

impl Age {
    const IN_SECONDS: u32 = 1 << 31;

    fn new(span: Duration) -> Self {
        match u32::try_from(span.as_millis()) {
            Ok(millis) if millis < Self::IN_SECONDS => Self(millis),
            _ => {
                Self(Self::IN_SECONDS.saturating_add(span.as_secs().try_into().unwrap_or(u32::MAX)))
            }
        }
    }

    #[inline]
    fn get(self) -> Duration {
        match self.0.checked_sub(Self::IN_SECONDS) {
            Some(seconds) => Duration::from_secs(seconds.into()),
            None => Duration::from_millis(self.0.into()),
        }
    }
}

fn millisecond_in_period(date: Duration) -> u16 {
    u16::try_from(date.as_millis() % u128::from(DATE_PERIOD)).unwrap_or(0)
}

impl Lifetime {
    /// For an entry that arrives `now`, which is given on both clocks.
    pub(crate) fn new(
        times: &Times,
        policy: &Policy,
        (now, store_now): (TtlTime, StoreTime),
    ) -> Self {
        let written = times.written.min(store_now);
        let arrived = store_now.since(written);
        Self {
            written: signed(now.0)
                .saturating_sub(signed(store_now.as_nanos() - written.as_nanos())),
            arrived: Age::new(arrived),
            fresh_until: Age::new(times.fresh_until.since(written)),
            usable_until: Age::new(times.usable_until.since(written)),
            l1_until: Age::new(arrived.saturating_add(jittered(policy.l1_ttl, policy))),
            load_millis: (times.load_micros / 1000).try_into().unwrap_or(u16::MAX),
            bits: millisecond_in_period(times.written.since(StoreTime::default()))
                | if times.negative { NEGATIVE } else { 0 }
                | if times.has_own_ttl { OWN_TTL } else { 0 },
        }
    }

    /// For an entry that only L1 has, and so ends with its L1 TTL.
    pub(crate) fn only_in_l1(mut self, policy: &Policy) -> Self {
        let fresh_until = self.fresh_until.get().min(self.l1_until.get());
        self.fresh_until = Age::new(fresh_until);
        self.usable_until =
            Age::new(fresh_until.saturating_add(stale_window(policy, self.has(NEGATIVE))));
        self
    }

    #[inline]
    pub(crate) fn age(&self, now: TtlTime) -> Duration {
        Duration::from_nanos(
            signed(now.0)
                .saturating_sub(self.written)
                .try_into()
                .unwrap_or(0),
        )
    }

    /// When it was written, as time since 1970. `today` is that time `now`. The age gives it roughly,
    /// and the recorded millisecond then makes it the same for every read on every instance.
    pub(crate) fn written_on(&self, today: Duration, now: TtlTime) -> Duration {
        let millis = |it: u16| Duration::from_millis(it.into());
        let latest = today.saturating_sub(self.age(now)) + millis(DATE_PERIOD / 2);
        let latest = Duration::new(latest.as_secs(), latest.subsec_millis() * 1_000_000);
        let ahead = millisecond_in_period(latest).wrapping_sub(self.bits) % DATE_PERIOD;
        latest.saturating_sub(millis(ahead))
    }

    #[inline]
    fn has(&self, flag: u16) -> bool {
        self.bits & flag != 0
    }

    pub(crate) fn load_time(&self) -> Duration {
        Duration::from_millis(self.load_millis.into())
    }

    /// How much longer the entry is fresh.
    pub(crate) fn fresh_for(&self, policy: &Policy, now: TtlTime) -> Duration {
        self.fresh_until(policy).saturating_sub(self.age(now))
    }

    /// When it stops being fresh.
    pub(crate) fn fresh_deadline(&self, policy: &Policy) -> TtlTime {
        let fresh_for = signed(nanos(self.fresh_until(policy)));
        TtlTime(
            self.written
                .saturating_add(fresh_for)
                .try_into()
                .unwrap_or(0),
        )
    }

    /// How much longer it is fresh in L1, and in L2.
    pub(crate) fn fresh_for_by_level(&self, policy: &Policy, now: TtlTime) -> (Duration, Duration) {
        let in_l2 = self.fresh_for(policy, now);
        (
            in_l2.min(self.l1_until(policy).saturating_sub(self.age(now))),
            in_l2,
        )
    }

    /// How long ago its freshness ran out.
    pub(crate) fn stale_for(&self, policy: &Policy, now: TtlTime) -> Duration {
        self.age(now).saturating_sub(self.fresh_until(policy))
    }

    /// Whether it lasts no longer than `ttl`, which a reader has just taken from its value.
    ///
    /// That TTL may be a fixed span, or may count down to an expiry. Only an entry whose writer also
    /// took its TTL from the value gets the benefit of that doubt.
    pub(super) fn is_within(&self, ttl: Duration, now: TtlTime) -> bool {
        let whole = self.fresh_until.get();
        let left = whole.saturating_sub(self.age(now));
        whole <= ttl || (self.has(OWN_TTL) && left <= ttl.saturating_add(COUNTDOWN_SLACK))
    }

    pub(super) fn has_outlived_own_ttl(&self, now: TtlTime) -> bool {
        self.has(OWN_TTL) && self.age(now) >= self.fresh_until.get()
    }

    /// How much longer anyone may be served the entry.
    pub(crate) fn usable_for(&self, now: TtlTime) -> Duration {
        self.usable_until.get().saturating_sub(self.age(now))
    }

    /// `purged` is when a soft purge reached the entry on this instance.
    #[inline]
    pub(super) fn freshness(
        &self,
        policy: &Policy,
        now: TtlTime,
        purged: Option<TtlTime>,
    ) -> Freshness {
        let (age, fresh_until) = (self.age(now), self.fresh_until(policy));
        let fresh_until = purged.map_or(fresh_until, |at| fresh_until.min(self.age(at.min(now))));
        if age < fresh_until {
            return Freshness::Fresh;
        }
        if age >= self.usable_until.get() {
            return Freshness::Expired;
        }
        self.past_fresh(policy, age.saturating_sub(fresh_until))
    }

    /// Past its L1 TTL an entry counts as having only just gone stale, though L2 may have it fresh.
    #[inline]
    pub(super) fn freshness_in_l1(
        &self,
        policy: &Policy,
        now: TtlTime,
        purged: Option<TtlTime>,
    ) -> Freshness {
        match self.freshness(policy, now, purged) {
            Freshness::Fresh if self.age(now) >= self.l1_until(policy) => {
                self.past_fresh(policy, Duration::ZERO)
            }
            freshness => freshness,
        }
    }

    /// XFetch (Vattani, Chierichetti and Lowenstein, 2015): each read refreshes with a chance that
    /// grows as the deadline nears. `random` is uniform in `[0, 1)`.
    pub(super) fn is_refresh_due(&self, policy: &Policy, now: TtlTime, random: f64) -> bool {
        let is_due = |beta| self.lead(beta, random) >= self.fresh_for(policy, now).as_secs_f64();
        !self.has(NEGATIVE) && policy.early_refresh.is_some_and(is_due)
    }

    /// For how long a fresh entry stays fresh in L1, and is certain not to be refreshed early.
    pub(super) fn surely_fresh_for(&self, policy: &Policy, now: TtlTime) -> Duration {
        let (in_l1, in_l2) = self.fresh_for_by_level(policy, now);
        policy.early_refresh.map_or(in_l1, |beta| {
            let lead = Duration::try_from_secs_f64(self.lead(beta, HIGHEST_RANDOM));
            in_l1.min(in_l2.saturating_sub(lead.unwrap_or(Duration::MAX)))
        })
    }

    /// Whether L1 has no more use for the entry, under any policy.
    pub(crate) fn is_over_in_l1(&self, now: TtlTime) -> bool {
        let can_be_stale = self.usable_until.get() > self.fresh_until.get();
        self.usable_for(now).is_zero() || (!can_be_stale && self.age(now) >= self.l1_until.get())
    }

    /// The reader's own TTL counts too, so that neither a put nor a reload escapes it.
    #[inline]
    fn fresh_until(&self, policy: &Policy) -> Duration {
        self.fresh_until.get().min(ttl(policy, self.has(NEGATIVE)))
    }

    #[inline]
    fn l1_until(&self, policy: &Policy) -> Duration {
        self.l1_until
            .get()
            .min(self.arrived.get().saturating_add(policy.l1_ttl))
    }

    /// How many seconds early XFetch refreshes.
    fn lead(&self, beta: f64, random: f64) -> f64 {
        self.load_time().max(SHORTEST_LOAD).as_secs_f64() * beta * -(1.0 - random).ln()
    }

    fn past_fresh(&self, policy: &Policy, by: Duration) -> Freshness {
        let within =
            |window: Option<Duration>| !self.has(NEGATIVE) && window.is_some_and(|it| by < it);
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
fn signed(nanos: u64) -> i64 {
    nanos.try_into().unwrap_or(i64::MAX)
}
