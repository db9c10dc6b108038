//! Decides whether a decoded entry may be served. It reads no clock and changes nothing.

use super::checked::CheckedEntries;
use super::decoded::Entry;
use super::lifetime::Freshness;
use super::owner::Owner;
use super::rules::RulesId;
use super::value::ValueType;
use crate::config::Policy;
use crate::entry::key::EncodedKey;
use crate::runtime::{MonoTime, Now, TtlTime};

/// What a caller is able to take.
#[derive(Clone, Copy)]
pub(crate) struct Reader {
    pub(crate) value_type: ValueType,
    /// Whether its return type can say "there is no such thing".
    pub(crate) takes_negative: bool,
    pub(crate) owner: Owner,
    /// `None` if it takes neither tags nor a TTL from values.
    pub(crate) rules: Option<RulesId>,
}

impl Reader {
    /// Whether `entry` has this caller's type and owner, and carries its `tags`.
    #[inline]
    pub(crate) fn accepts(&self, entry: &Entry, tags: &[EncodedKey]) -> bool {
        let has_type = |value| self.value_type.describes(value);
        let has_tag = |tag: &EncodedKey| entry.tags().iter().any(|it| it.is_tag(tag.as_str()));
        entry.value.as_ref().map_or(self.takes_negative, has_type)
            && self.owner.shares_with(entry.owner())
            && tags.iter().all(has_tag)
    }

    /// Whether `entry` remembers that it has passed this caller's rules, if there are any.
    #[inline]
    pub(crate) fn has_checked(&self, entry: &Entry) -> bool {
        self.rules.is_none_or(|id| entry.has_passed(id))
    }
}

/// All that one read asks of an entry.
#[derive(Clone, Copy)]
pub(crate) struct Criteria<'a> {
    pub(crate) reader: Reader,
    pub(crate) tags: &'a [EncodedKey],
    /// `None` if the reader has no rules.
    pub(crate) checked: Option<&'a CheckedEntries>,
    pub(crate) policy: &'a Policy,

    pub(crate) early_refresh: EarlyRefresh,
    /// Whether the entry must list the cached reads of its load, if that made any.
    pub(crate) follows_nested: bool,
}

/// How current a value must be.
#[derive(Clone, Copy)]
pub(crate) struct Floor {
    /// It must reflect every write before this.
    pub(crate) since: MonoTime,
    /// What L1 has now is above the floor of every call until then, unless it is invalidated.
    pub(crate) holds_until: MonoTime,
}

impl Floor {
    /// A floor that says nothing of later calls.
    pub(crate) fn at(since: MonoTime) -> Self {
        Self {
            since,
            holds_until: MonoTime::default(),
        }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            since: self.since.max(other.since),
            holds_until: self.holds_until.min(other.holds_until),
        }
    }
}

/// Which fresh entries a read refreshes before their time.
#[derive(Clone, Copy)]
pub(crate) enum EarlyRefresh {
    Never,
    /// The entries that XFetch picks for this random number from `[0, 1)`.
    Chance(f64),
    /// The one with this [identity](Entry::identity), which XFetch has picked already.
    Of(u64),
}

/// Where an entry was found, which decides what can have made it stale.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// Its TTLs, `idle_ttl` and the invalidations heard since it arrived all count.
    L1,
    /// It is the entry that a flight is replacing, and counts as in L1 but for L1's own TTLs.
    Replaced,
    /// The store has just vouched for its stamps, so only its TTL counts.
    L2,
    /// It was made for this call, by a flight or by the caller's transaction. No TTL counts.
    JustMade,
}

/// What to do with an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// A hit. Time alone does not change this verdict before `until`.
    Serve {
        until: MonoTime,
    },
    /// One caller loads a newer value, and the others may be served this one meanwhile. It is not
    /// `stale` if the refresh is an early one.
    ServeAndRefresh {
        stale: bool,
    },
    /// It may be served only in the place of a load that fails.
    KeepAsFallback,
    Miss,
}

impl Verdict {
    /// The same verdict, which a thread may remember only until `end`.
    #[inline]
    pub(crate) fn no_longer_than(self, end: MonoTime) -> Self {
        match self {
            Self::Serve { until } => Self::Serve {
                until: until.min(end),
            },
            other => other,
        }
    }

    pub(crate) fn is_stale(self) -> bool {
        !matches!(
            self,
            Self::Serve { .. } | Self::ServeAndRefresh { stale: false }
        )
    }
}

/// Judges an entry that is known to reflect every write before `as_of`.
#[inline]
pub(crate) fn judge(
    entry: &Entry,
    source: Source,
    (as_of, floor): (MonoTime, Floor),
    wanted: &Criteria<'_>,
    Now { ttl: now, mono }: Now,
) -> Verdict {
    let policy = wanted.policy;
    if as_of < floor.since
        || entry.version != policy.version
        || (source == Source::JustMade && entry.features().is_private)
        || (wanted.follows_nested && entry.features().has_unlisted_reads)
        || !wanted.reader.accepts(entry, wanted.tags)
        || !(wanted.reader.has_checked(entry)
            || wanted.checked.is_some_and(|it| it.contains(entry)))
    {
        return Verdict::Miss;
    }
    let refreshes_early = || match wanted.early_refresh {
        EarlyRefresh::Chance(random) => entry.lifetime.is_refresh_due(policy, now, random),
        EarlyRefresh::Of(picked) => entry.identity() == picked,
        EarlyRefresh::Never => false,
    };
    match freshness(entry, source, policy, now) {
        Freshness::Fresh if source != Source::JustMade && refreshes_early() => {
            Verdict::ServeAndRefresh { stale: false }
        }
        // `idle_ttl` must see each read.
        Freshness::Fresh if source == Source::L1 && entry.features().idle.is_none() => {
            Verdict::Serve {
                until: floor
                    .holds_until
                    .min(mono + entry.lifetime.surely_fresh_for(policy, now)),
            }
        }
        Freshness::Fresh => Verdict::Serve { until: mono },
        Freshness::StaleWhileRevalidate => Verdict::ServeAndRefresh { stale: true },
        Freshness::StaleIfError => Verdict::KeepAsFallback,
        Freshness::Expired => Verdict::Miss,
    }
}

#[inline]
fn freshness(entry: &Entry, source: Source, policy: &Policy, now: TtlTime) -> Freshness {
    let (lifetime, invalidated_at) = (&entry.lifetime, entry.invalidated_at());
    let is_idle = || {
        entry
            .features()
            .idle
            .as_ref()
            .zip(policy.idle_ttl)
            .is_some_and(|(timer, ttl)| timer.idle_for(now) >= ttl)
    };
    match source {
        Source::JustMade if entry.features().is_from_stale => Freshness::StaleIfError,
        Source::JustMade => Freshness::Fresh,
        Source::L2 => lifetime.freshness(policy, now, None),
        _ if entry.has_void_dependency() => Freshness::Expired,
        _ if invalidated_at.is_some() && entry.is_evicted() => Freshness::Expired,
        Source::Replaced => lifetime.freshness(policy, now, invalidated_at),
        Source::L1 if is_idle() => Freshness::Expired,
        Source::L1 => lifetime.freshness_in_l1(policy, now, invalidated_at),
    }
}
