//! Evicts, soft purges and hold-offs, and what they apply to.

use std::time::Duration;

use super::name::{Group, Key};

/// What an invalidation applies to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// One slot.
    Key(Key),
    /// One stamp.
    Group(Group),
    /// Every stamp. The epoch, its numbering and the leases are not affected.
    Namespace,
}

impl Target {
    /// The escaped name of the target's cache. A tag and the namespace have none.
    pub(crate) fn cache(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key.cache()),
            Self::Group(Group::Cache(name)) => Some(name),
            Self::Group(Group::Tag(_)) | Self::Namespace => None,
        }
    }
}

/// One change that every instance must apply.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Invalidation {
    /// Removes a slot's entry and claim together, or removes stamps.
    Evict(Target),
    /// A soft purge. In a slot it removes the claim and sets [`purged_at`](super::Stored) unless
    /// that is set; on a stamp it raises the revision. It creates nothing and extends no TTL. On
    /// the namespace, or when memory is short, it evicts instead.
    Purge(Target),
    /// An evict, after which the slot or the stamp is *held* for this long: no load is stored
    /// there. No other change ends or shortens a hold. On the namespace it only evicts.
    HoldOff(Target, Duration),
}

impl Invalidation {
    pub(crate) fn evict_key(key: &Key) -> Self {
        Self::Evict(Target::Key(key.clone()))
    }

    /// What it applies to.
    #[must_use]
    pub fn target(&self) -> &Target {
        let (Self::Evict(target) | Self::Purge(target) | Self::HoldOff(target, _)) = self;
        target
    }

    /// Merges two invalidations of the same target into one that has the effect of both.
    pub(crate) fn merge(&self, other: &Self) -> Self {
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
