//! Decides whether bytes from L2 are an entry that this caller may be served.

use std::fmt::Display;
use std::sync::Arc;

use super::Call;
use crate::clock::Tick;
use crate::entry::{Entry, Envelope, Life, Recorded};
use crate::l2::{L2, NoL2};
use crate::link::Budget;
use crate::stamp::Stamps;
use crate::stats::Count;
use crate::store::{Group, Stored};

impl Call {
    /// `stored` came from a read that `began` then. `None` is a miss.
    pub(super) async fn decode(
        &self,
        l2: L2<'_>,
        stored: &Stored,
        began: Tick,
        budget: &mut Budget,
    ) -> Result<Option<Arc<Entry>>, NoL2> {
        let envelope = match Envelope::open(stored.bytes.clone(), &l2.link.namespace, &self.key) {
            Ok(envelope) => envelope,
            Err(error) => return Ok(self.unreadable(&error)),
        };
        let now = self.instance.clock.now().moment;
        let store_now = l2.link.store_time(now);
        let life = Life::resume(
            &self.policy,
            envelope.payload.is_none(),
            now,
            store_now.since(envelope.written),
            envelope.fresh_until.since(store_now),
        );
        if !life.is_fresh(&self.policy, now) || stored.purged_at.is_some() {
            return Ok(None);
        }
        let Some((stamps, stamps_as_of)) = self.verify(l2, &envelope, budget).await? else {
            return Ok(None);
        };

        let size = envelope.payload.as_ref().map_or(0, |it| it.bytes.len());
        if size > self.policy.max_value_bytes {
            return Ok(self.unreadable(&"it is larger than `max_value_bytes`"));
        }
        let value = envelope
            .payload
            .map(|it| self.reader.value_type.decode(&it));
        let entry = match value.transpose() {
            Ok(value) => Entry {
                value,
                owner: envelope.owner,
                life,
                stamps,
                as_of: began.min(stamps_as_of),
                size,
            },
            Err(error) => return Ok(self.unreadable(&error)),
        };
        Ok(self
            .reader
            .takes(&entry, self.tags())
            .then(|| Arc::new(entry)))
    }

    /// Watches the entry's stamps, if they are still what it recorded, and tells as of when.
    async fn verify(
        &self,
        l2: L2<'_>,
        envelope: &Envelope,
        budget: &mut Budget,
    ) -> Result<Option<(Stamps, Tick)>, NoL2> {
        let tags = envelope.tags.iter();
        let groups = tags.clone().map(|(name, _)| Group::Tag(Arc::clone(name)));
        let groups = [self.cache.group.clone()].into_iter().chain(groups);
        let stamps = self.instance.local.stamps.watch(groups);
        let recorded = [envelope.cache_stamp]
            .into_iter()
            .chain(tags.map(|tag| tag.1));
        let recorded: Vec<Recorded> = recorded.collect();
        l2.avoid_backlog(None, &stamps)?;

        let mut basis = l2.ask(budget, l2.basis(&stamps, self.floor)).await?;
        if basis.recorded != recorded {
            // It may be this instance that is behind: a stamp can expire and start anew unannounced.
            basis = l2.ask(budget, l2.basis(&stamps, Tick::MAX)).await?;
        }
        Ok((basis.recorded == recorded).then_some((stamps, basis.as_of)))
    }

    fn unreadable(&self, cause: &dyn Display) -> Option<Arc<Entry>> {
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
