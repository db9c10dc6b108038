//! Turns bytes from the store into an entry, if they are whole and no evict has reached them.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, join};

use super::budget::Budget;
use super::cache::{L2Cache, Unavailable};
use super::stamps::StampSnapshot;
use crate::entry::codec::{DecodeError, Payload};
use crate::entry::{
    AnyValue, Dependencies, EntryFeatures, Envelope, FormatError, IdleTimer, Lifetime, NewEntry,
    Placement, RecordedStamp, SharedEntry, Stamp, Stamps, Standing, ValueType, any_superseded,
};
use crate::nested::ChangedInputs;
use crate::runtime::{MonoTime, TtlTime};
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
    dependencies: Option<Arc<Dependencies>>,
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
    /// The stamps that the call watches, if it knows values for them that are above its floor.
    pub(crate) known: Option<(&'a Stamps, &'a StampSnapshot)>,
}

impl L2Cache<'_> {
    /// The entry's stamps are compared with values that reflect every write before `floor`. It waits only
    /// for what this instance does not know of the entry's stamps and inputs, and for a large value.
    pub(crate) fn decode(
        &self,
        fetched: &Fetched<'_>,
        value_type: ValueType,
        (floor, now): (MonoTime, TtlTime),
        budget: &Budget,
    ) -> impl Future<Output = Result<SharedEntry, NoEntry>> {
        let mut envelope = match self.open(fetched) {
            Ok(envelope) => envelope,
            Err(no_entry) => return Either::Left(ready(Err(no_entry))),
        };
        let known = fetched
            .known
            .filter(|(stamps, _)| are_stamps_of(&envelope, stamps));
        let known = known.and_then(|(stamps, values)| Validity::of(&envelope, stamps, values));
        let is_large = envelope
            .payload
            .as_ref()
            .is_some_and(|it| it.bytes.len() >= LARGE_VALUE);
        let max_len = self.policy.max_value_bytes;
        match known {
            Some(validity) if !is_large => {
                let value = decode_value(value_type, envelope.payload.take(), max_len);
                Either::Left(ready(
                    value.map(|it| self.build(fetched, &envelope, (validity, it), now)),
                ))
            }
            known => Either::Right(Box::pin(async move {
                let validity = match known {
                    Some(validity) => validity,
                    None => self.validate(&mut envelope, fetched, floor, budget).await?,
                };
                let payload = envelope.payload.take();
                let decode = move || decode_value(value_type, payload, max_len);
                let value = if is_large {
                    tokio::task::spawn_blocking(decode)
                        .await
                        .map_err(|_| Unavailable)?
                } else {
                    decode()
                };
                Ok(self.build(fetched, &envelope, (validity, value?), now))
            })),
        }
    }

    fn open(&self, &Fetched { key, stored, .. }: &Fetched<'_>) -> Result<Envelope, NoEntry> {
        let policy = self.policy;
        let envelope = Envelope::decode(
            &stored.bytes,
            &self.level.client.namespace,
            key,
            self.level.keyring.as_ref(),
        )?;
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
        Ok(envelope)
    }

    fn build(
        &self,
        fetched: &Fetched<'_>,
        envelope: &Envelope,
        (validity, decoded): (Validity, Option<(AnyValue, usize)>),
        now: TtlTime,
    ) -> SharedEntry {
        let (policy, &Fetched { key, stored, .. }) = (self.policy, fetched);
        let (value, memory) = decoded.unzip();
        let (mut times, store_now) = (envelope.times, self.store_time(now));
        let purged_at = stored
            .purged_at
            .into_iter()
            .chain(validity.purged_at)
            .map(|it| it.min(store_now));
        times.fresh_until = purged_at
            .chain(validity.inputs_fresh_until)
            .fold(times.fresh_until, StoreTime::min);
        let lifetime = Lifetime::new(&times, policy, (now, store_now));
        let idle = |ttl| {
            Arc::new(IdleTimer::new(
                ttl,
                now,
                Duration::ZERO,
                lifetime.usable_for(now),
            ))
        };
        let entry = NewEntry {
            key,
            weight: self.weighers.weigh(value.as_ref(), memory.unwrap_or(0)),
            value,
            stamps: validity.stamps,
            owner: envelope.owner,
            version: envelope.version,
            as_of: fetched.began.min(validity.as_of),
            placement: Envelope::fill_id(&stored.bytes).map_or(Placement::Local, Placement::InL2),
            lifetime,
            features: EntryFeatures {
                dependencies: validity.dependencies,
                has_unlisted_reads: times.has_unlisted_reads,
                idle: policy.idle_ttl.map(idle),
                ..EntryFeatures::default()
            },
        };
        entry.build()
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

    /// Checks the entry's stamps and its inputs, and asks the store for what this instance does not know.
    async fn validate(
        &self,
        envelope: &mut Envelope,
        fetched: &Fetched<'_>,
        mut floor: MonoTime,
        budget: &Budget,
    ) -> Result<Validity, NoEntry> {
        let Some(list) = envelope.dependencies.take() else {
            return self.check_stamps(envelope, floor, budget).await;
        };
        let inputs = self
            .watch_inputs(fetched.key, list, fetched.has_body)?
            .ok_or(NoEntry::Outdated)?;
        let began = fetched.call_began;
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
        let checked = Box::pin(self.check_inputs(&inputs, floor, budget));
        let (own, checked) = join(self.check_stamps(envelope, floor, budget), checked).await;
        let own = own?;
        let checked = checked?.map_err(|changed| NoEntry::DependencyGone(Box::new(changed)))?;
        Ok(Validity {
            as_of: own.as_of.min(checked.as_of),
            dependencies: Some(inputs.dependencies),
            inputs_fresh_until: checked.fresh_until,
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
        let began = self.clock().event_time();
        let values = self.snapshot(&stamps, floor, budget).await?;
        if let Some(validity) = Validity::of(envelope, &stamps, &values) {
            return Ok(validity);
        }
        // A stamp can expire and start anew unannounced, so it may be this instance that is behind. Only a
        // value that the store has just given proves the entry outdated.
        let is_proof = |(stamp, then): (&Arc<Stamp>, RecordedStamp)| {
            let now = stamp.fetched().filter(|it| it.asked >= began);
            now.is_some_and(|now| {
                matches!(
                    then.standing(now.value, envelope.times.written),
                    Standing::Evicted
                )
            })
        };
        if stamps.iter().zip(recorded_stamps(envelope)).any(is_proof) {
            return Err(NoEntry::Outdated);
        }
        let values = self.snapshot(&stamps, MonoTime::MAX, budget).await?;
        Validity::of(envelope, &stamps, &values).ok_or(NoEntry::Outdated)
    }
}

impl Validity {
    /// `None` if the `values` of its `stamps` show that the entry has been evicted.
    fn of(
        envelope: &Envelope,
        stamps: &Stamps,
        StampSnapshot { values, as_of }: &StampSnapshot,
    ) -> Option<Self> {
        (values.len() == 1 + envelope.tags.len()).then_some(())?;
        let mut purged_at = None::<StoreTime>;
        for (then, &now) in recorded_stamps(envelope).zip(values) {
            match then.standing(now, envelope.times.written) {
                Standing::Valid => {}
                Standing::Purged(at) => purged_at = Some(purged_at.map_or(at, |it| it.min(at))),
                Standing::Evicted => return None,
            }
        }
        Some(Self {
            stamps: stamps.clone(),
            as_of: *as_of,
            purged_at,
            dependencies: None,
            inputs_fresh_until: None,
        })
    }
}

/// What the entry has of its cache's stamp, and then of each tag's.
fn recorded_stamps(envelope: &Envelope) -> impl Iterator<Item = RecordedStamp> {
    let tags = envelope.tags.iter().map(|it| it.1);
    [envelope.cache_stamp].into_iter().chain(tags)
}

/// Whether `stamps` are still in force, and are all that the entry depends on.
fn are_stamps_of(envelope: &Envelope, stamps: &Stamps) -> bool {
    let tags = stamps.iter().skip(1).map(|it| it.group().name());
    envelope.dependencies.is_none()
        && !any_superseded(stamps)
        && tags.eq(envelope.tags.iter().map(|it| &*it.0))
}

/// Also gives the memory that the value takes. A negative entry has none.
fn decode_value(
    value_type: ValueType,
    payload: Option<Payload>,
    max_len: usize,
) -> Result<Option<(AnyValue, usize)>, NoEntry> {
    match payload {
        Some(payload) if payload.bytes.len() > max_len => Err(UnreadableEntry::TooLarge.into()),
        payload => Ok(payload.map(|it| value_type.decode(&it)).transpose()?),
    }
}
