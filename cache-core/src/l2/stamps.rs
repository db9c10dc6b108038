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
    /// The values of `stamps`, reflecting every write before `floor`. The store is asked only for those
    /// that this instance does not know.
    pub(crate) async fn snapshot(
        &self,
        stamps: &[Arc<Stamp>],
        floor: MonoTime,
        budget: &Budget,
    ) -> Result<StampSnapshot, Unavailable> {
        self.check_backlog(None, stamps)?;
        let (confirmed, now) = (self.level.subscriber.confirmed(), self.clock().now());
        let known = stamps
            .iter()
            .map(|it| self.known_value(it, floor, (confirmed, now)));
        let known: SmallVec<[_; 1]> = known.collect();
        let unknown = stamps.iter().zip(&known).filter(|it| it.1.is_none());
        let unknown: Vec<_> = unknown.map(|it| Arc::clone(it.0)).collect();
        let (fetched, asked) = if unknown.is_empty() {
            (SmallVec::new(), MonoTime::MAX)
        } else {
            let fetch = Box::pin(self.fetch_snapshot(&unknown));
            let fetched = Box::pin(self.call("stamps", budget, fetch)).await?;
            (fetched.values, fetched.as_of)
        };
        let mut fetched = fetched.into_iter();
        let values = known
            .iter()
            .map(|it| it.map(|it| it.0).or_else(|| fetched.next()));
        Ok(StampSnapshot {
            values: values.collect::<Option<_>>().ok_or(Unavailable)?,
            as_of: known
                .iter()
                .flatten()
                .map(|it| it.1)
                .fold(asked, MonoTime::min),
        })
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
        let confirmed = self.level.subscriber.confirmed();
        let (mut values, mut as_of) = (SmallVec::new(), MonoTime::MAX);
        for stamp in stamps {
            let (value, known_as_of) = self.known_value(stamp, floor, (confirmed, now))?;
            values.push(value);
            as_of = as_of.min(known_as_of);
        }
        Some(StampSnapshot { values, as_of })
    }

    /// The value of `stamp`, and the time up to which it reflects every write. `confirmed` must be read
    /// first: whatever it vouches for has then been applied to the stamp.
    fn known_value(
        &self,
        stamp: &Arc<Stamp>,
        floor: MonoTime,
        (confirmed, now): (MonoTime, Now),
    ) -> Option<(StampValue, MonoTime)> {
        let fetched = stamp.fetched().filter(|_| stamp.superseded().is_none())?;
        let as_of = fetched.asked.max(confirmed);
        if as_of < floor || fetched.lasts_until < now.ttl + self.stamp_ttl() {
            return None;
        }
        if stamp.is_due_for_reread(now.mono, REREAD_AFTER) {
            self.level.outbox.upkeep.reread(stamp, 2 * self.stamp_ttl());
        }
        Some((fetched.value, as_of))
    }

    fn stamp_ttl(&self) -> Duration {
        self.policy.l2_ttl + stale_window(self.policy, false) + STAMP_MARGIN
    }
}
