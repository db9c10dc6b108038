//! Turns bytes from the store into an entry, if they are whole and no evict has reached them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use smallvec::SmallVec;

use super::budget::Budget;
use super::cache::L2Cache;
use super::stamps::StampSnapshot;
use crate::entry::codec::{DecodeError, Payload};
use crate::entry::{
    AnyValue, AtomicPlacement, DependencyList, Entry, Envelope, FormatError, IdleTimer, Lifetime,
    PassedRules, RecordedStamp, Stamps, ValueType,
};
use crate::runtime::{EarliestTime, MonoTime};
use crate::store::{Group, Key, StoreTime, Stored};
use crate::telemetry::Count;

/// To decode this much could keep the other tasks of a thread waiting for milliseconds.
const LARGE_VALUE: usize = 2 << 20;

/// Why stored bytes gave no entry.
pub(crate) enum NoEntry {
    /// They have another `version`, their cache or one of their tags has been evicted, or their
    /// server has lost writes.
    Outdated,
    /// An entry that they were made from has been invalidated, or has only expired.
    DependencyGone,
    Unreadable(UnreadableEntry),
    Unavailable,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum UnreadableEntry {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("it is larger than `max_value_bytes`")]
    TooLarge,
    #[error(transparent)]
    Value(#[from] DecodeError),
}

impl<E: Into<UnreadableEntry>> From<E> for NoEntry {
    fn from(cause: E) -> Self {
        Self::Unreadable(cause.into())
    }
}

/// What a read of the store gave for a key, and when that read began.
pub(crate) struct Fetched<'a> {
    pub(crate) key: &'a Key,
    pub(crate) stored: &'a Stored,
    pub(crate) began: MonoTime,
    /// When the call began that it is for.
    pub(crate) call_began: MonoTime,
}

impl L2Cache<'_> {
    /// The entry's stamps are compared with values that reflect every write before `floor`.
    pub(crate) async fn decode(
        &self,
        Fetched {
            key,
            stored,
            began,
            call_began,
        }: Fetched<'_>,
        value_type: ValueType,
        floor: MonoTime,
        budget: &Budget,
    ) -> Result<Arc<Entry>, NoEntry> {
        let (policy, namespace) = (self.policy, &self.level.client.namespace);
        let mut envelope = Envelope::decode(stored.bytes.clone(), namespace, key)?;
        let is_strict = policy.is_strict()
            || envelope
                .dependencies
                .as_ref()
                .is_some_and(|it| it.is_strict);
        if envelope.version != policy.version || envelope.may_lack_a_lost_write(stored, is_strict) {
            return Err(NoEntry::Outdated);
        }
        let watch = |list| {
            self.watch_dependencies(key, list)
                .map_err(|_| NoEntry::Unavailable)
        };
        let dependencies = envelope.dependencies.take().map(watch).transpose()?;
        let (stamps, as_of, purged_at) = match &dependencies {
            None => self.check_stamps(&envelope, floor, budget).await?,
            Some(it) => {
                Box::pin(self.check_with_dependencies(
                    &envelope,
                    &it.list,
                    (floor, call_began),
                    budget,
                ))
                .await?
            }
        };
        let size = envelope.payload.as_ref().map_or(0, |it| it.bytes.len());
        if size > policy.max_value_bytes {
            return Err(UnreadableEntry::TooLarge.into());
        }
        let decoded = match envelope.payload {
            Some(payload) if size >= LARGE_VALUE => Some(decode_aside(value_type, payload).await?),
            payload => payload.map(|it| value_type.decode(&it)).transpose()?,
        };
        let (value, memory) = decoded.unzip();
        let weight = self.weighers.weigh(value.as_ref(), memory.unwrap_or(0));
        let weight = weight.saturating_add(dependencies.as_ref().map_or(0, |it| it.weight));

        let now = self.clock().ttl_time();
        let (mut times, store_now) = (envelope.times, self.store_time(now));
        for purged_at in stored.purged_at.into_iter().chain(purged_at) {
            times.fresh_until = times.fresh_until.min(purged_at).min(store_now);
        }
        let lifetime = Lifetime::new(times, policy, (now, store_now));
        let idle = |ttl| IdleTimer::new(ttl, now, Duration::ZERO, lifetime.usable_for(now));
        Ok(Arc::new(Entry {
            key: key.clone(),
            value,
            owner: envelope.owner,
            version: envelope.version,
            from_stale: false,
            stamps,
            dependencies,
            lifetime,
            purged: EarliestTime::never(),
            idle: policy.idle_ttl.map(idle).map(Arc::new),
            as_of: began.min(as_of),
            size: size.try_into().unwrap_or(u32::MAX),
            weight,
            passed_rules: PassedRules::default(),
            placement: Envelope::fill_id(&stored.bytes)
                .map(AtomicPlacement::in_l2)
                .unwrap_or_default(),
        }))
    }

    pub(crate) fn report_unreadable(&self, cause: &UnreadableEntry) {
        if self.counters.add_first(Count::Unreadable) {
            tracing::warn!(
                cache = self.name,
                %cause,
                "an L2 entry cannot be read and counts as a miss; further ones are only counted. \
                 Unless a type has just changed, check that each type has a cache of its own",
            );
        }
    }

    /// [`Self::check_stamps`] for an entry that depends on `list`, in a call that `began` then.
    async fn check_with_dependencies(
        &self,
        envelope: &Envelope,
        list: &DependencyList,
        (mut floor, began): (MonoTime, MonoTime),
        budget: &Budget,
    ) -> Result<(Stamps, MonoTime, Option<StoreTime>), NoEntry> {
        // A lease that began during the call does not vouch for what was known before it.
        if list.is_strict
            && !self
                .level
                .subscriber
                .leases
                .is_held_since(began, self.clock())
        {
            floor = floor.max(began);
        }
        let is_strict = list.is_strict || self.policy.is_strict();
        let inputs = self.check_dependencies(list, is_strict, floor, budget);
        let (own, inputs) = join(self.check_stamps(envelope, floor, budget), inputs).await;
        let (stamps, as_of, purged_at) = own?;
        let inputs_as_of = inputs
            .map_err(|_| NoEntry::Unavailable)?
            .ok_or(NoEntry::DependencyGone)?;
        Ok((stamps, as_of.min(inputs_as_of), purged_at))
    }

    /// Watches the entry's stamps, and compares what it recorded with the values in force. Also
    /// gives the time up to which those are current, and that of any soft purge of the entry.
    async fn check_stamps(
        &self,
        envelope: &Envelope,
        floor: MonoTime,
        budget: &Budget,
    ) -> Result<(Stamps, MonoTime, Option<StoreTime>), NoEntry> {
        let tags = envelope
            .tags
            .iter()
            .map(|(name, _)| Group::Tag(Arc::clone(name)));
        let stamps = self
            .stamps
            .watch([self.group.clone()].into_iter().chain(tags));
        let tags = envelope.tags.iter().map(|(_, recorded)| *recorded);
        let recorded: SmallVec<[RecordedStamp; 2]> =
            [envelope.cache_stamp].into_iter().chain(tags).collect();

        // If they differ, it may be this instance that is behind: a stamp can expire and start anew
        // unannounced. So the second try asks the store.
        for floor in [floor, MonoTime::MAX] {
            let snapshot = self.snapshot(&stamps, floor, budget).await;
            let StampSnapshot { values, as_of } = snapshot.map_err(|_| NoEntry::Unavailable)?;
            let pairs = || values.iter().zip(&recorded);
            if values.len() == recorded.len()
                && pairs().all(|(now, then)| now.id == then.id && now.revision >= then.revision)
            {
                // A stamp tells only of its latest purge. Earlier ones came after the entry's writing.
                let purges = pairs().filter_map(|(now, then)| match now.revision - then.revision {
                    0 => None,
                    1 => Some(now.purged_at),
                    _ => Some(envelope.times.written),
                });
                return Ok((stamps, as_of, purges.min()));
            }
        }
        Err(NoEntry::Outdated)
    }
}

/// Decodes on a thread that may block.
async fn decode_aside(
    value_type: ValueType,
    payload: Payload,
) -> Result<(AnyValue, usize), NoEntry> {
    let decoded = tokio::task::spawn_blocking(move || value_type.decode(&payload)).await;
    Ok(decoded.map_err(|_| NoEntry::Unavailable)??)
}
