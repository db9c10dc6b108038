//! Compares the stamps that an entry recorded with those in force.

use std::sync::Arc;

use smallvec::SmallVec;

use super::budget::Budget;
use super::cache::{L2, StampSnapshot, Unavailable};
use crate::entry::{Envelope, Lifetime, RecordedStamp, Stamps};
use crate::runtime::{MonoTime, TtlTime};
use crate::store::{Group, StoreTime, Stored};

/// The stamps of an entry that no evict has reached.
pub(crate) struct Verified {
    pub(crate) stamps: Stamps,
    pub(crate) as_of: MonoTime,
    /// When a soft purge reached it, or earlier.
    purged_at: Option<StoreTime>,
}

impl L2<'_> {
    /// Watches the entry's stamps, if none has been evicted since the entry recorded it.
    pub(crate) async fn verify(
        self,
        envelope: &Envelope,
        floor: MonoTime,
        budget: &mut Budget,
    ) -> Result<Option<Verified>, Unavailable> {
        let tags = envelope.tags.iter();
        let groups = tags.clone().map(|(name, _)| Group::Tag(Arc::clone(name)));
        let groups = [self.cache.group.clone()].into_iter().chain(groups);
        let stamps = self.instance.local.stamps.watch(groups);
        let recorded = [envelope.cache_stamp]
            .into_iter()
            .chain(tags.map(|tag| tag.1));
        let recorded: SmallVec<[RecordedStamp; 2]> = recorded.collect();
        self.avoid_backlog(None, &stamps)?;

        let holds = |basis: &StampSnapshot| {
            let mut pairs = basis.values.iter().zip(&recorded);
            pairs.len() == recorded.len()
                && pairs.all(|(now, then)| now.id == then.id && now.revision >= then.revision)
        };
        let mut basis = self.basis(&stamps, floor, budget).await?;
        if !holds(&basis) {
            // It may be this instance that is behind: a stamp can expire and start anew unannounced.
            basis = self.basis(&stamps, MonoTime::MAX, budget).await?;
        }
        // A stamp tells only of its latest purge. An earlier one came after the entry was written.
        let purges = basis
            .values
            .iter()
            .zip(&recorded)
            .filter_map(
                |(now, then)| match now.revision.saturating_sub(then.revision) {
                    0 => None,
                    1 => Some(now.purged_at),
                    _ => Some(envelope.times.written),
                },
            );
        Ok(holds(&basis).then(|| Verified {
            stamps,
            as_of: basis.as_of,
            purged_at: purges.min(),
        }))
    }

    /// The life of an entry that arrives `now`, cut short by any soft purge.
    pub(crate) fn life(
        self,
        stored: &Stored,
        envelope: &Envelope,
        verified: &Verified,
        now: TtlTime,
    ) -> Lifetime {
        let store_now = self.link.store_time(now);
        let mut times = envelope.times;
        for purged_at in stored.purged_at.into_iter().chain(verified.purged_at) {
            times.fresh_until = times.fresh_until.min(purged_at).min(store_now);
        }
        Lifetime::new(
            times,
            self.policy,
            envelope.payload.is_none(),
            (now, store_now),
        )
    }
}
