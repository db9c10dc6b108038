//! Decides whether bytes from L2 are an entry that this caller may be served.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use super::call::{Call, Sighting};
use crate::entry::{Entry, Envelope, Freshness, IdleTimer};
use crate::l1::FlightResult;
use crate::l2::{Budget, L2, Unavailable};
use crate::runtime::{EarliestTime, MonoTime};
use crate::store::Stored;
use crate::telemetry::{Count, Level};

impl Call {
    /// `stored` came from a read that `began` then. `None` if the caller has no use for it at all.
    pub(super) async fn decode(
        &self,
        l2: L2<'_>,
        stored: &Stored,
        began: MonoTime,
        budget: &mut Budget,
    ) -> Result<Option<Sighting>, Unavailable> {
        let envelope = match Envelope::open(stored.bytes.clone(), &l2.link.namespace, &self.key) {
            Ok(envelope) => envelope,
            Err(error) => return Ok(self.unreadable(&error)),
        };
        if envelope.meaning.version != self.policy.version {
            return Ok(None);
        }
        let Some(verified) = l2.verify(&envelope, self.floor, budget).await? else {
            return Ok(None);
        };
        let now = self.instance.clock.ttl_time();
        let life = l2.life(stored, &envelope, &verified, now);
        let freshness = life.freshness(&self.policy, now, None);
        if freshness == Freshness::Gone {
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
            Arc::new(IdleTimer::new(
                idle_ttl,
                now,
                Duration::ZERO,
                life.usable_for(now),
            ))
        };
        let as_of = began.min(verified.as_of);
        let entry = Arc::new(Entry {
            key: self.key.clone(),
            value,
            meaning: envelope.meaning,
            life,
            stamps: verified.stamps,
            purged: EarliestTime::never(),
            usage: self.policy.idle_ttl.map(usage),
            from_stale: false,
            as_of,
            size,
        });
        let takes = self.reader.takes(&entry, self.tags());
        let landing = FlightResult {
            refused: false,
            entry,
            level: Level::L2,
            began,
        };
        Ok(takes.then_some(Sighting {
            landing,
            freshness,
            as_of,
        }))
    }

    pub(super) fn unreadable(&self, cause: &dyn Display) -> Option<Sighting> {
        if self.cache.counters.add_first(Count::Unreadable) {
            tracing::warn!(
                cache = &*self.cache.name,
                %cause,
                "an L2 entry cannot be read and counts as a miss; further ones are only counted. \
                 Unless a type has just changed, check that each type has a cache of its own",
            );
        }
        None
    }
}
