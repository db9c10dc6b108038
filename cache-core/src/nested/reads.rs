//! What a body's cached reads mean for the entry of its value.

use std::sync::Arc;

use crate::config::Policy;
use crate::entry::{Dependencies, Times};
use crate::runtime::TtlTime;
use crate::store::Key;

/// The cached reads that a body made.
pub(crate) enum NestedReads {
    None,
    /// There were some, and `follow_nested` is off.
    Unlisted,
    Followed(FollowedReads),
}

pub(crate) struct FollowedReads {
    pub(crate) dependencies: Arc<Dependencies>,
    /// When the first of their entries stops being fresh.
    pub(crate) fresh_until: TtlTime,
    pub(crate) first_to_expire: Option<Input>,
    /// Whether they are past [`MAX_DEPENDENCIES`](crate::entry::MAX_DEPENDENCIES).
    pub(crate) are_too_many: bool,
    /// Whether L2 can keep the list beside each of the body's values.
    pub(crate) fit_l2: bool,
    /// What keeps the value out of the cache, and is worth a warning.
    pub(crate) unfollowed: Option<Unfollowed>,
}

/// An entry that a body has read.
#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) key: Key,
    pub(crate) is_negative: bool,
}

/// Why a read could not be followed.
#[derive(Clone, Copy)]
pub(crate) enum Unfollowed {
    /// No invalidation tells this instance of a change to what it gave.
    OutOfReach,
    /// It failed, was dropped or went around the cache.
    Unanswered,
}

impl NestedReads {
    pub(crate) fn followed(&self) -> Option<&FollowedReads> {
        match self {
            Self::Followed(reads) => Some(reads),
            Self::None | Self::Unlisted => None,
        }
    }

    /// Marks or shortens the `times` of an entry that is made `now`, and says whether it may be stored.
    pub(crate) fn limit(&self, times: &mut Times, policy: &Policy, now: TtlTime) -> bool {
        match self {
            Self::None => true,
            Self::Unlisted => {
                times.note_unlisted_reads();
                true
            }
            Self::Followed(reads) => {
                times.limit_to(times.written + reads.fresh_until.since(now), policy);
                !reads.are_too_many && reads.fresh_until > now
            }
        }
    }
}
