//! Decides whether bytes from L2 are an entry that this caller may be served.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use super::Call;
use super::call::Sighting;
use crate::clock::{FirstMoment, Tick};
use crate::context::Level;
use crate::entry::{Entry, Envelope, Life, Recorded, Standing, Usage};
use crate::l2::{Basis, L2, NoL2};
use crate::link::Budget;
use crate::local::Landing;
use crate::stamp::Stamps;
use crate::stats::Count;
use crate::store::{Group, StoreTime, Stored};

/// The stamps of an entry that no evict has reached.
struct Verified {
    stamps: Stamps,
    as_of: Tick,
    /// When a soft purge reached it, or earlier.
    purged_at: Option<StoreTime>,
}

impl Call {
    /// `stored` came from a read that `began` then. `None` if the caller has no use for it at all.
    pub(super) async fn decode(
        &self,
        l2: L2<'_>,
        stored: &Stored,
        began: Tick,
        budget: &mut Budget,
    ) -> Result<Option<Sighting>, NoL2> {
        let envelope = match Envelope::open(stored.bytes.clone(), &l2.link.namespace, &self.key) {
            Ok(envelope) => envelope,
            Err(error) => return Ok(self.unreadable(&error)),
        };
        if envelope.meaning.version != self.policy.version {
            return Ok(None);
        }
        let Some(verified) = self.verify(l2, &envelope, budget).await? else {
            return Ok(None);
        };
        let now = self.instance.clock.now().moment;
        let store_now = l2.link.store_time(now);
        let mut times = envelope.times;
        for purged_at in stored.purged_at.into_iter().chain(verified.purged_at) {
            times.fresh_until = times.fresh_until.min(purged_at).min(store_now);
        }
        let life = Life::new(
            times,
            &self.policy,
            envelope.payload.is_none(),
            (now, store_now),
        );
        let standing = life.standing(&self.policy, now, None);
        if standing == Standing::Gone {
            return Ok(None);
        }

        let size = envelope.payload.as_ref().map_or(0, |it| it.bytes.len());
        if size > self.policy.max_value_bytes {
            return Ok(self.unreadable(&"it is larger than `max_value_bytes`"));
        }
        let value = envelope
            .payload
            .map(|it| self.reader.value_type.decode(&it));
        let value = match value.transpose() {
            Ok(value) => value,
            Err(error) => return Ok(self.unreadable(&error)),
        };
        let usage = |idle_ttl| {
            Arc::new(Usage::new(
                idle_ttl,
                now,
                Duration::ZERO,
                life.usable_for(now),
            ))
        };
        let as_of = began.min(verified.as_of);
        let entry = Arc::new(Entry {
            value,
            meaning: envelope.meaning,
            life,
            stamps: verified.stamps,
            purged: FirstMoment::never(),
            usage: self.policy.idle_ttl.map(usage),
            from_stale: false,
            as_of,
            size,
        });
        let takes = self.reader.takes(&entry, self.tags());
        let landing = Landing {
            entry,
            level: Level::L2,
            began,
        };
        Ok(takes.then_some(Sighting {
            landing,
            standing,
            as_of,
        }))
    }

    /// Watches the entry's stamps, if none has been evicted since the entry recorded it.
    async fn verify(
        &self,
        l2: L2<'_>,
        envelope: &Envelope,
        budget: &mut Budget,
    ) -> Result<Option<Verified>, NoL2> {
        let tags = envelope.tags.iter();
        let groups = tags.clone().map(|(name, _)| Group::Tag(Arc::clone(name)));
        let groups = [self.cache.group.clone()].into_iter().chain(groups);
        let stamps = self.instance.local.stamps.watch(groups);
        let recorded = [envelope.cache_stamp]
            .into_iter()
            .chain(tags.map(|tag| tag.1));
        let recorded: Vec<Recorded> = recorded.collect();
        l2.avoid_backlog(None, &stamps)?;

        let holds = |basis: &Basis| {
            let mut pairs = basis.values.iter().zip(&recorded);
            pairs.len() == recorded.len()
                && pairs.all(|(now, then)| now.id == then.id && now.revision >= then.revision)
        };
        let mut basis = l2.ask(budget, l2.basis(&stamps, self.floor)).await?;
        if !holds(&basis) {
            // It may be this instance that is behind: a stamp can expire and start anew unannounced.
            basis = l2.ask(budget, l2.basis(&stamps, Tick::MAX)).await?;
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

    fn unreadable(&self, cause: &dyn Display) -> Option<Sighting> {
        if self.cache.counters.add_first(Count::Unreadable) {
            tracing::warn!(
                cache = &*self.cache.name,
                %cause,
                "an L2 entry cannot be read and counts as a miss; further ones are only counted",
            );
        }
        None
    }
}
