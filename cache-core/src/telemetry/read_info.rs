//! How a read was answered.

use std::time::{Duration, SystemTime};

use serde::Serialize;

/// Where a read found its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Level {
    /// In this instance's memory.
    L1,
    /// In the store.
    L2,
    /// In a load, by this caller or by another that it waited for.
    Origin,
}

/// How a read was answered. [`with_info`](crate::with_info) gives it.
///
/// For several reads it is the strictest of them in each respect: the deepest level, the greatest age,
/// the least freshness and the shortest stale windows. It is stale if any is, and stored if all are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadInfo {
    pub(crate) level: Level,
    pub(crate) age: Duration,
    pub(crate) fresh_for: Duration,
    pub(crate) stale: bool,
    pub(crate) stale_for: Duration,
    pub(crate) stale_while_revalidate: Duration,
    pub(crate) stale_if_error: Duration,
    pub(crate) loaded_at: SystemTime,
    pub(crate) stored: bool,
}

impl ReadInfo {
    /// Where the answer was found.
    #[must_use]
    pub fn level(&self) -> Level {
        self.level
    }

    /// How long ago the origin gave the answer.
    #[must_use]
    pub fn age(&self) -> Duration {
        self.age
    }

    /// How much longer it is fresh. Zero if it is stale, or was not to be stored.
    #[must_use]
    pub fn fresh_for(&self) -> Duration {
        self.fresh_for
    }

    /// Whether it was served past its freshness.
    #[must_use]
    pub fn is_stale(&self) -> bool {
        self.stale
    }

    /// How long ago its TTL ran out, or zero.
    #[must_use]
    pub fn stale_for(&self) -> Duration {
        self.stale_for
    }

    /// The setting of that name, or zero if it does not apply to this answer.
    #[must_use]
    pub fn stale_while_revalidate(&self) -> Duration {
        self.stale_while_revalidate
    }

    /// The setting of that name, or zero if it does not apply to this answer.
    #[must_use]
    pub fn stale_if_error(&self) -> Duration {
        self.stale_if_error
    }

    /// When the origin gave the answer. With an L2 this is on the store's clock, and so the same on
    /// every instance.
    #[must_use]
    pub fn loaded_at(&self) -> SystemTime {
        self.loaded_at
    }

    /// Whether the cache has the answer. False if `unless` or a concurrent write kept it out.
    #[must_use]
    pub fn is_stored(&self) -> bool {
        self.stored
    }

    /// For a negative hit that the key filter gave. There is no entry, so every duration is zero.
    #[cfg(feature = "bloom")]
    pub(crate) fn filtered() -> Self {
        Self {
            level: Level::L1,
            age: Duration::ZERO,
            fresh_for: Duration::ZERO,
            stale: false,
            stale_for: Duration::ZERO,
            stale_while_revalidate: Duration::ZERO,
            stale_if_error: Duration::ZERO,
            loaded_at: SystemTime::now(),
            stored: true,
        }
    }

    fn strictest(self, other: Self) -> Self {
        Self {
            level: std::cmp::max_by_key(self.level, other.level, |&it| it as u8),
            age: self.age.max(other.age),
            fresh_for: self.fresh_for.min(other.fresh_for),
            stale: self.stale || other.stale,
            stale_for: self.stale_for.max(other.stale_for),
            stale_while_revalidate: self
                .stale_while_revalidate
                .min(other.stale_while_revalidate),
            stale_if_error: self.stale_if_error.min(other.stale_if_error),
            loaded_at: self.loaded_at.min(other.loaded_at),
            stored: self.stored && other.stored,
        }
    }

    /// Records whether the answer was stored. One that was not has no freshness.
    pub(crate) fn with_stored(mut self, stored: bool) -> Self {
        if !stored {
            (self.fresh_for, self.stored) = (Duration::ZERO, false);
        }
        self
    }
}

/// The reads that one [`with_info`](crate::with_info) has heard of.
#[derive(Clone, Copy, Default)]
pub(crate) struct ObservedReads {
    strictest: Option<ReadInfo>,
    /// Reads that are under way, have failed or have bypassed the cache.
    unanswered: usize,
}

impl ObservedReads {
    pub(crate) fn begin(&mut self) {
        self.unanswered += 1;
    }

    pub(crate) fn answer(&mut self, info: ReadInfo) {
        self.unanswered = self.unanswered.saturating_sub(1);
        self.strictest = Some(self.strictest.map_or(info, |it| it.strictest(info)));
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.unanswered += other.unanswered;
        let both = self.strictest.into_iter().chain(other.strictest);
        self.strictest = both.reduce(ReadInfo::strictest);
    }

    pub(crate) fn info(self) -> Option<ReadInfo> {
        self.strictest.filter(|_| self.unanswered == 0)
    }
}
