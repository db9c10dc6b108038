//! Reads the values of stamps: from what this instance knows if it can, or else from the store.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::budget::Budget;
use super::cache::{L2Cache, Unavailable};
use super::span_outcome::SpanOutcome;
use crate::entry::{Stamp, stale_window};
use crate::runtime::{MonoTime, Now};
use crate::store::{StampValue, StoreError, StoreTime};

/// A stamp is asked to outlive the entries that record it by this much, which covers their loads.
const STAMP_MARGIN: Duration = Duration::from_secs(60);

/// A store that evicts by use would drop an idle stamp first, and with it all the entries that are
/// in use. So a stamp that is used here is read again, in the background, this often.
const REREAD_AFTER: Duration = Duration::from_secs(1);

/// A store that has dropped a stamp tells nobody, and no other instance accepts an entry with its old
/// value. So a new entry records a value only if that was read within this time.
const REUSED_FOR: Duration = Duration::from_secs(10);

/// The values of some stamps at one time, in the order of their [`Stamps`](crate::entry::Stamps).
pub(crate) struct StampSnapshot {
    pub(crate) values: SmallVec<[StampValue; 1]>,
    /// They reflect every write before this.
    pub(super) as_of: MonoTime,
}

impl SpanOutcome for StampSnapshot {}

impl StampSnapshot {
    /// Whether a hold-off on one of the groups was in force when a load `began`.
    pub(crate) fn is_held_off(&self, began: StoreTime) -> bool {
        self.values.iter().any(|stamp| began < stamp.held_until)
    }

    /// The same for any two loads that began under the same stamps and `version`.
    pub(super) fn digest(&self, version: u32) -> u64 {
        let add = |seed, stamp: &StampValue| {
            let both = u128::from(stamp.id) << 32 | u128::from(stamp.revision);
            xxh3_64_with_seed(&both.to_be_bytes(), seed)
        };
        self.values.iter().fold(version.into(), add)
    }
}

impl L2Cache<'_> {
    /// The values of `stamps`, reflecting every write before `floor`.
    pub(crate) async fn snapshot(
        &self,
        stamps: &[Arc<Stamp>],
        floor: MonoTime,
        budget: &Budget,
    ) -> Result<StampSnapshot, Unavailable> {
        self.check_backlog(None, stamps)?;
        match self.known_snapshot(stamps, floor, self.clock().now()) {
            Some(snapshot) => Ok(snapshot),
            None => {
                Box::pin(self.call("stamps", budget, Box::pin(self.fetch_snapshot(stamps)))).await
            }
        }
    }

    /// The values of `stamps` as far as this instance has heard. It asks the store only for those that
    /// it does not know.
    pub(crate) async fn latest_heard(
        &self,
        stamps: &[Arc<Stamp>],
        budget: &Budget,
    ) -> Result<Vec<StampValue>, Unavailable> {
        self.check_backlog(None, stamps)?;
        let now = self.clock().now();
        let needed_until = now.ttl + self.stamp_ttl();
        let is_unknown = |stamp: &&Arc<Stamp>| {
            stamp.fetched().is_none_or(|it| {
                it.lasts_until < needed_until || now.mono.since(it.asked) > REUSED_FOR
            })
        };
        let unknown: Vec<_> = stamps.iter().filter(is_unknown).cloned().collect();
        if !unknown.is_empty() {
            self.call("stamps", budget, Box::pin(self.fetch_snapshot(&unknown)))
                .await?;
        }
        let values = stamps.iter().map(|it| Some(it.fetched()?.value));
        values.collect::<Option<_>>().ok_or(Unavailable)
    }

    pub(super) async fn fetch_snapshot(
        &self,
        stamps: &[Arc<Stamp>],
    ) -> Result<StampSnapshot, StoreError> {
        let asked = self.clock().event_time();
        let values = self
            .level
            .client
            .fetch_stamps(stamps, 2 * self.stamp_ttl())
            .await?;
        Ok(StampSnapshot {
            values: values.into(),
            as_of: asked,
        })
    }

    /// `None` if what this instance knows is older than `floor`, or would expire before a new entry.
    pub(crate) fn known_snapshot(
        &self,
        stamps: &[Arc<Stamp>],
        floor: MonoTime,
        now: Now,
    ) -> Option<StampSnapshot> {
        // Read before the stamps are: whatever it vouches for has then been applied to them.
        let confirmed = self.level.subscriber.confirmed();
        let needed_until = now.ttl + self.stamp_ttl();
        let (mut values, mut as_of) = (SmallVec::new(), MonoTime::MAX);
        for stamp in stamps {
            let fetched = stamp.fetched().filter(|_| stamp.superseded().is_none())?;
            as_of = as_of.min(fetched.asked.max(confirmed));
            values.push(fetched.value);
            if as_of < floor || fetched.lasts_until < needed_until {
                return None;
            }
            if stamp.is_due_for_reread(now.mono, REREAD_AFTER) {
                self.level.outbox.upkeep.reread(stamp, 2 * self.stamp_ttl());
            }
        }
        Some(StampSnapshot { values, as_of })
    }

    fn stamp_ttl(&self) -> Duration {
        self.policy.l2_ttl + stale_window(self.policy, false) + STAMP_MARGIN
    }
}
