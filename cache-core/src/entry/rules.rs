//! The tags and the TTL that a reader takes from a value.
//!
//! An entry that a put or other code has stored may lack them, and would then outlive an evict of
//! the tag. So a reader with such *rules* applies them to an entry's value before it takes it. The
//! entry remembers whose rules it has passed, unless those can differ from call to call.

#![allow(
    missing_debug_implementations,
    reason = "these are public only for generated code"
)]

use std::time::Duration;

use once_cell::race::OnceBox;

use super::answer::Answer;
use super::key::{EncodedKey, KeyError};
use super::value::AnyValue;

/// Names the rules of one attribute or handle, within the process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RulesId(pub(crate) u64);

impl RulesId {
    /// Rules that capture something other than the key. What they said in one call does not hold
    /// in the next.
    pub(crate) const PER_CALL: Self = Self(u64::MAX);

    /// Names these rules together with those of a declaration, whose number is `declared`.
    #[inline]
    pub(crate) fn with_declared(self, declared: u64) -> Self {
        if self == Self::PER_CALL {
            self
        } else {
            Self(self.0 ^ declared)
        }
    }
}

/// What a reader's rules ask of the entry of one value.
pub struct Required {
    pub(crate) tags: Result<Vec<EncodedKey>, KeyError>,
    pub(crate) ttl: Duration,
}

impl Required {
    pub(crate) const NOTHING: Self = Self {
        tags: Ok(Vec::new()),
        ttl: Duration::MAX,
    };

    pub(super) fn of(answer: &Answer) -> Self {
        Self {
            tags: answer.tags.clone(),
            ttl: answer.ttl,
        }
    }

    /// The tags of both, and the shorter TTL.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            tags: self.tags.and_then(|tags| Ok([tags, other.tags?].concat())),
            ttl: self.ttl.min(other.ttl),
        }
    }
}

/// A value to apply a reader's rules to.
#[derive(Clone, Copy)]
pub struct Inspected<'a> {
    pub(crate) value: &'a AnyValue,
    /// False once the TTL that the value gave has run out: a closure that counts down to an expiry
    /// may not expect one that has passed.
    pub(crate) needs_ttl: bool,
}

/// A reader's rules. They give `None` for a value of another type.
pub(crate) type Rules<'a> = &'a dyn Fn(Inspected<'_>) -> Option<Required>;

/// The rules that an entry has passed: a list that only grows, so that a hit reads it without a lock.
#[derive(Default)]
pub(crate) struct PassedRules(OnceBox<(RulesId, PassedRules)>);

impl PassedRules {
    #[inline]
    pub(crate) fn contains(&self, id: RulesId) -> bool {
        std::iter::successors(self.0.get(), |link| link.1.0.get()).any(|link| link.0 == id)
    }

    pub(crate) fn insert(&self, id: RulesId) {
        if id == RulesId::PER_CALL {
            return;
        }
        let (first, rest) = self.0.get_or_init(|| Box::new((id, Self::default())));
        if *first != id {
            rest.insert(id);
        }
    }
}
