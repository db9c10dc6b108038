//! Puts and invalidations, and what the store answers to them.

use std::time::Duration;

use super::fleet::{InstanceId, Position};
use super::name::{Group, Key};
use super::slot::{Record, Token};
use super::time::StoreTime;

/// What an invalidation is aimed at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// One slot.
    Key(Key),
    /// One stamp.
    Group(Group),
    /// Every stamp. The epoch, its numbering and the leases go on.
    Namespace,
}

impl Target {
    /// The escaped name of the one cache that it lies in.
    pub(crate) fn cache(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key.cache()),
            Self::Group(Group::Cache(name)) => Some(name),
            Self::Group(Group::Tag(_)) | Self::Namespace => None,
        }
    }
}

/// One change that every instance must follow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Invalidation {
    /// Removes a slot's entry and claim together, or removes stamps.
    Evict(Target),
    /// A soft purge. In a slot it removes the claim and sets [`purged_at`](super::Stored) unless
    /// that is set; on a stamp it raises the revision. It creates nothing and extends no TTL. Aimed
    /// at the namespace, or when memory is short, it evicts.
    Purge(Target),
    /// An evict, after which the slot or the stamp is *held* for this long. No other change ends or
    /// shortens a hold. A store does not hold the namespace.
    HoldOff(Target, Duration),
}

impl Invalidation {
    /// What it is aimed at.
    #[must_use]
    pub fn target(&self) -> &Target {
        let (Self::Evict(target) | Self::Purge(target) | Self::HoldOff(target, _)) = self;
        target
    }

    pub(crate) fn evict_key(key: &Key) -> Self {
        Self::Evict(Target::Key(key.clone()))
    }

    /// The invalidation of this target that does all that this and `other` do.
    pub(crate) fn and(&self, other: &Self) -> Self {
        let target = self.target().clone();
        match (self, other) {
            (Self::HoldOff(_, own), Self::HoldOff(_, span)) => {
                Self::HoldOff(target, *own.max(span))
            }
            (Self::HoldOff(_, span), _) | (_, Self::HoldOff(_, span)) => {
                Self::HoldOff(target, *span)
            }
            (Self::Purge(_), Self::Purge(_)) => Self::Purge(target),
            _ => Self::Evict(target),
        }
    }
}

/// When a [`Put`] may store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guard {
    /// While this claim is in the slot, live or lapsed.
    Token(Token),
    /// Until this time, so that a put which its caller gave up on cannot undo a later write.
    Before(StoreTime),
}

/// Replaces a slot's entry and claim if the guard holds, and evicts them if not. One with an outdated
/// [`Record::row_version`] only ends its own claim. The fleet hears an [`Invalidation::Evict`] of
/// the key in each case.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Put {
    /// The slot.
    pub key: Key,
    /// When to store.
    pub guard: Guard,
    /// What to store.
    pub record: Record,
}

impl Put {
    /// A guarded put.
    #[must_use]
    pub fn new(key: Key, guard: Guard, record: Record) -> Self {
        Self { key, guard, record }
    }
}

/// Changes that reach the fleet as one message: up to about 10,000, on distinct targets.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Write {
    /// Applied first.
    pub puts: Vec<Put>,
    /// Applied second.
    pub invalidations: Vec<Invalidation>,
}

impl Write {
    /// A write of both kinds.
    #[must_use]
    pub fn new(puts: Vec<Put>, invalidations: Vec<Invalidation>) -> Self {
        Self {
            puts,
            invalidations,
        }
    }
}

/// The right of an instance to serve strict caches from L1, which writers must honour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// Who holds it.
    pub holder: InstanceId,
    /// How long it still runs, rounded up.
    pub remaining: Duration,
}

impl Lease {
    /// A lease that still runs.
    #[must_use]
    pub fn new(holder: InstanceId, remaining: Duration) -> Self {
        Self { holder, remaining }
    }
}

/// The answer to a [`Write`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Receipt {
    /// The number of the write's last broadcast.
    pub position: Position,
    /// For each put, whether it was stored.
    pub stored: Vec<bool>,
    /// The leases that other instances held at that broadcast.
    pub leases: Vec<Lease>,
    /// How long ago the epoch began. Leases of an earlier one are not in `leases`. A store that
    /// knows that there was none may give [`Duration::MAX`].
    pub epoch_age: Duration,
}

impl Receipt {
    /// The answer to a write.
    #[must_use]
    pub fn new(
        position: Position,
        stored: Vec<bool>,
        leases: Vec<Lease>,
        epoch_age: Duration,
    ) -> Self {
        Self {
            position,
            stored,
            leases,
            epoch_age,
        }
    }
}
