//! Turns bytes from the store into an entry, if they are whole and no evict has reached them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use smallvec::SmallVec;

use super::budget::Budget;
use super::cache::{L2Cache, Unavailable};
use super::dependencies::{ChangedInputs, Inputs};
use super::stamps::StampSnapshot;
use crate::entry::codec::{DecodeError, Payload};
use crate::entry::{
    AnyValue, AtomicPlacement, Entry, Envelope, FormatError, IdleTimer, Lifetime, PassedRules,
    RecordedStamp, Stamps, ValueType,
};
use crate::runtime::{EarliestTime, MonoTime};
use crate::store::{Group, Key, StoreTime, Stored};
use crate::telemetry::Count;

/// To decode this much could keep the other tasks of a thread waiting for milliseconds.
const LARGE_VALUE: usize = 2 << 20;

/// Why stored bytes gave no entry.
pub(crate) enum NoEntry {
    /// They have another `version`, their cache or one of their tags has been evicted, their server
    /// has lost writes, or the settings of a cache that they were made from rule them out.
    Outdated,
    /// An entry that they were made from has been invalidated, or has only expired.
    DependencyGone(Box<ChangedInputs>),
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

impl From<Unavailable> for NoEntry {
    fn from(Unavailable: Unavailable) -> Self {
        Self::Unavailable
    }
}

/// What is known of an entry that no evict has reached.
struct Validity {
    /// Its stamps, which are now watched.
    stamps: Stamps,
    /// It reflects every write before this.
    as_of: MonoTime,
    /// When a soft purge of its cache or of a tag reached it.
    purged_at: Option<StoreTime>,
    inputs_fresh_until: Option<StoreTime>,
}

/// What a read of the store gave for a key, and when that read began.
pub(crate) struct Fetched<'a> {
    pub(crate) key: &'a Key,
    pub(crate) stored: &'a Stored,
    pub(crate) began: MonoTime,
    /// When the call began that it is for.
    pub(crate) call_began: MonoTime,
    /// Whether that call can load a value.
    pub(crate) has_body: bool,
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
            has_body,
        }: Fetched<'_>,
        value_type: ValueType,
        floor: MonoTime,
        budget: &Budget,
    ) -> Result<Arc<Entry>, NoEntry> {
        let (policy, namespace) = (self.policy, &self.level.client.namespace);
        let mut envelope = Envelope::decode(&stored.bytes, namespace, key)?;
        let is_strict = policy.is_strict()
            || envelope
                .dependencies
                .as_ref()
                .is_some_and(|it| it.is_strict);
        if envelope.version != policy.version
            || envelope.times.may_lack_a_lost_write(stored, is_strict)
        {
            return Err(NoEntry::Outdated);
        }
        let watch = |list| {
            self.watch_inputs(key, list, has_body)?
                .ok_or(NoEntry::Outdated)
        };
        let inputs = envelope.dependencies.take().map(watch).transpose()?;
        let Validity {
            stamps,
            as_of,
            purged_at,
            inputs_fresh_until,
        } = match &inputs {
            None => self.check_stamps(&envelope, floor, budget).await?,
            Some(it) => {
                Box::pin(self.check_with_inputs(&envelope, it, (floor, call_began), budget)).await?
            }
        };
        let dependencies = inputs.map(|it| it.dependencies);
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
        times.fresh_until = times
            .fresh_until
            .min(inputs_fresh_until.unwrap_or(times.fresh_until));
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

    /// [`Self::check_stamps`] for an entry that was made from `inputs`, in a call that `began` then.
    async fn check_with_inputs(
        &self,
        envelope: &Envelope,
        inputs: &Inputs,
        (mut floor, began): (MonoTime, MonoTime),
        budget: &Budget,
    ) -> Result<Validity, NoEntry> {
        // A lease that began during the call does not vouch for what was known before it.
        if inputs.dependencies.list.is_strict
            && !self
                .level
                .subscriber
                .leases
                .is_held_since(began, self.clock())
        {
            floor = floor.max(began);
        }
        let inputs = self.check_inputs(inputs, floor, budget);
        let (own, inputs) = join(self.check_stamps(envelope, floor, budget), inputs).await;
        let own = own?;
        let inputs = inputs?.map_err(|changed| NoEntry::DependencyGone(Box::new(changed)))?;
        Ok(Validity {
            as_of: own.as_of.min(inputs.as_of),
            inputs_fresh_until: inputs.fresh_until,
            ..own
        })
    }

    /// Watches the entry's stamps, and compares what it recorded with the values in force.
    async fn check_stamps(
        &self,
        envelope: &Envelope,
        floor: MonoTime,
        budget: &Budget,
    ) -> Result<Validity, NoEntry> {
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
            let StampSnapshot { values, as_of } = self.snapshot(&stamps, floor, budget).await?;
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
                let purged_at = purges.min();
                return Ok(Validity {
                    stamps,
                    as_of,
                    purged_at,
                    inputs_fresh_until: None,
                });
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
