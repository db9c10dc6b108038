//! A new entry that is not stored yet. Fills and puts share this.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use super::cache::CacheState;
use super::state::Instance;
use super::view::CacheView;
use crate::entry::codec::{EncodeError, Payload, Purpose};
use crate::entry::key::EncodedKey;
use crate::entry::{
    Answer, EntryFeatures, Envelope, IdleTimer, Lifetime, MAX_DEPENDENCIES, MAX_TAGS, NewEntry,
    Owner, Placement, SharedEntry, Stamp, Stamps, Times, any_superseded,
};
use crate::l1::{Author, JournalPosition};
use crate::l2::{Budget, L2Cache, StampSnapshot, Unavailable};
use crate::nested::{FollowedReads, NestedReads, Unfollowed};
use crate::queries::Queries;
use crate::runtime::{MonoTime, TtlTime};
use crate::store::{Group, Key, Record, StoreTime};
use crate::telemetry::Count;

pub(crate) struct Draft {
    pub(crate) key: Key,
    pub(crate) entry: SharedEntry,
    pub(crate) storable: bool,
    times: Times,
    payload: Option<Payload>,
    /// L2 would give back another value, so only L1 may keep it.
    is_lossy: bool,
    /// How long L2 is to keep it if nobody reads it.
    l2_ttl: Duration,
    /// How many of its tags were watched before the body. The rest are *late*: tags of the result.
    early_tags: usize,
}

/// What is known of the body that gave an answer.
pub(crate) struct Provenance {
    pub(crate) owner: Owner,
    /// The answer reflects every write before this.
    pub(crate) as_of: MonoTime,
    /// What is made from a stale value must not be stored as fresh.
    pub(crate) used_stale: bool,
    pub(crate) took: Duration,
    pub(crate) nested: NestedReads,
    pub(crate) queries: Option<Box<Queries>>,
}

impl Provenance {
    /// The provenance of a value which no body gave.
    pub(crate) fn without_body(owner: Owner, as_of: MonoTime) -> Self {
        Self {
            owner,
            as_of,
            used_stale: false,
            took: Duration::ZERO,
            nested: NestedReads::None,
            queries: None,
        }
    }
}

impl Draft {
    /// `stamps` were watched before the body.
    pub(crate) fn new(
        view: CacheView<'_>,
        key: &Key,
        mut stamps: Stamps,
        answer: Answer,
        from: &Provenance,
    ) -> Self {
        let CacheView {
            instance,
            cache,
            policy,
        } = view;
        let early_tags = stamps.len() - 1;
        let tags = answer
            .tags
            .inspect_err(|&error| cache.mistakes.report_unencodable_key(error));
        let mut late: Vec<Group> = tags.iter().flatten().map(EncodedKey::to_tag).collect();
        late.extend(from.queries.iter().flat_map(|it| it.tags_of(key)));
        late.sort_unstable();
        late.dedup();
        late.retain(|group| stamps.iter().all(|stamp| stamp.group() != group));
        if !late.is_empty() {
            stamps.extend(instance.caches.stamps.watch(late));
        }

        let (now, l2, negative) = (instance.clock.ttl_time(), view.l2(), answer.value.is_none());
        let written = l2.map_or_else(StoreTime::system_now, |l2| l2.store_time(now));
        let mut times = Times::new(policy, negative, written, answer.ttl, from.took);
        let mut storable =
            answer.storable && tags.is_ok() && !answer.ttl.is_zero() && !from.used_stale;
        storable &= from.nested.limit(&mut times, policy, now);
        let private = from.queries.as_ref().and_then(|it| it.refusal());
        storable &= private.inspect(|it| report_unstorable(cache, it)).is_none();
        let reads = from.nested.followed();
        if reads.is_some_and(|it| it.are_too_many) {
            report_unstorable(
                cache,
                &format_args!("it depends on more than {MAX_DEPENDENCIES} keys and tags"),
            );
        }
        let mut lifetime = Lifetime::new(&times, policy, (now, written));
        if l2.is_none() {
            lifetime = lifetime.only_in_l1(policy);
        }
        let usable_for = lifetime.usable_for(now);
        cache
            .mistakes
            .check_value_ttl(answer.ttl, policy, l2.is_some());

        if stamps.len() > 1 + MAX_TAGS {
            storable = false;
            report_unstorable(cache, &format_args!("it has more than {MAX_TAGS} tags"));
        }
        let value = answer.value.as_ref().filter(|_| storable);
        let purpose = l2.map_or(Purpose::Measure, |_| Purpose::Store);
        let encode = |purpose| {
            let encoded = value.map(|it| it.encode(purpose, policy.codec, policy.max_value_bytes));
            encoded.transpose()
        };
        let mut encoded = encode(purpose);
        let is_lossy = matches!(encoded, Err(EncodeError::Lossy));
        if is_lossy {
            cache.mistakes.report_lossy_value();
            (encoded, lifetime) = (encode(Purpose::Measure), lifetime.only_in_l1(policy));
        }
        let encoded = encoded.unwrap_or_else(|error| {
            storable = false;
            report_unstorable(cache, &error);
            None
        });
        let (payload, memory) = encoded.unzip();
        let idle = |ttl| Arc::new(IdleTimer::new(ttl, now, ttl, usable_for));
        let entry = NewEntry {
            key,
            weight: instance
                .weighers
                .weigh(answer.value.as_ref(), memory.unwrap_or(0)),
            value: answer.value,
            stamps,
            owner: from.owner,
            version: policy.version,
            as_of: from.as_of,
            placement: Placement::Local,
            lifetime,
            features: EntryFeatures {
                dependencies: reads.map(|it| Arc::clone(&it.dependencies)),
                has_unlisted_reads: times.has_unlisted_reads,
                is_from_stale: from.used_stale,
                is_private: private.is_some(),
                idle: policy.idle_ttl.map(idle),
                row_version: answer.row_version,
            },
        };
        Self {
            key: key.clone(),
            entry: entry.build(),
            storable,
            times,
            is_lossy,
            payload,
            l2_ttl: policy.idle_ttl.map_or(usable_for, |it| it.min(usable_for)),
            early_tags,
        }
    }

    /// Whether a hold-off was in force, as far as this instance has heard, when the load `began`.
    pub(crate) fn is_held_off(&self, instance: &Instance, began: TtlTime) -> bool {
        instance.caches.hold_offs.cover(self.entry.targets(), began)
    }

    /// Notes its row version on this instance, and says whether that knows no newer one.
    pub(crate) fn advance_row_version(&self, view: CacheView<'_>) -> bool {
        self.entry.features().row_version.is_none_or(|version| {
            let now = view.instance.clock.ttl_time();
            view.cache
                .row_versions
                .advance(&self.key, &self.entry, version, now)
        })
    }

    /// The tags that only the result named.
    pub(crate) fn late_stamps(&self) -> &[Arc<Stamp>] {
        &self.entry.tags()[self.early_tags..]
    }

    /// Adds the late tags to `snapshot`. They were not watched before the body, so the caller must then
    /// hear of every write so far, and ask [`Self::is_overtaken`].
    pub(crate) async fn add_late_stamps(
        &self,
        snapshot: &mut StampSnapshot,
        l2: &L2Cache<'_>,
        budget: &Budget,
    ) -> Result<(), Unavailable> {
        if !self.late_stamps().is_empty() {
            let late = l2
                .snapshot(self.late_stamps(), MonoTime::default(), budget)
                .await?;
            snapshot.values.extend(late.values);
        }
        Ok(())
    }

    /// Whether a dependency or a late tag has been invalidated since the body began, when the journal
    /// was at `start`.
    pub(crate) fn is_overtaken(
        &self,
        instance: &Instance,
        start: JournalPosition,
        author: Author,
    ) -> bool {
        let touched = |stamp: &Arc<Stamp>| {
            instance
                .caches
                .journal
                .touched(&stamp.target(), start, author)
        };
        self.entry.has_void_dependency()
            || any_superseded(self.late_stamps())
            || self.late_stamps().iter().any(touched)
    }

    /// What L2 is to keep. `snapshot` has the values of all its stamps. `None` if L2 cannot have it.
    pub(crate) fn to_record(&self, l2: &L2Cache<'_>, snapshot: &StampSnapshot) -> Option<Record> {
        if self.is_lossy {
            return None;
        }
        let (entry, values) = (&self.entry, &snapshot.values);
        let stamps = entry.stamps().zip(values);
        let tags =
            stamps.filter_map(|(it, &value)| Some((it.group().tag()?.clone(), value.into())));
        let dependencies = match entry.dependencies() {
            Some(it) => Some(it.list.for_l2(&self.key)?),
            None => None,
        };
        let envelope = Envelope {
            times: self.times,
            owner: entry.owner(),
            version: entry.version,
            cache_stamp: (*values
                .first()
                .filter(|_| values.len() == 1 + entry.tags().len())?)
            .into(),
            tags: tags.collect(),
            dependencies: dependencies.filter(|it| !it.entries.is_empty()),
            payload: self.payload.clone(),
        };
        let bytes = envelope.encode(
            &l2.level.client.namespace,
            &self.key,
            l2.level.keyring.as_ref(),
        )?;
        entry
            .placement
            .set(Placement::InL2(Envelope::fill_id(&bytes)?));
        Some(Record::new(bytes, self.l2_ttl).with_row_version(entry.features().row_version))
    }
}

/// Logs what the code should know of the nested reads of a body that gave `values`, and widens the lease to them.
pub(crate) fn note_followed_reads(view: CacheView<'_>, reads: &FollowedReads, values: usize) {
    let cache = view.cache;
    match reads.unfollowed {
        Some(Unfollowed::OutOfReach) => cache.mistakes.report_unfollowable_read(),
        Some(Unfollowed::Unanswered) => cache.mistakes.report_unanswered_read(),
        None => {}
    }
    if !reads.fit_l2 && values > 1 && view.l2().is_some() {
        cache.mistakes.report_large_nested_batch();
    }
    if let Some(l2) = &view.instance.l2 {
        l2.require_lease_for(&reads.dependencies.list, cache.group.name());
    }
}

fn report_unstorable(cache: &CacheState, cause: &dyn Display) {
    if cache.counters.add_first(Count::Unstorable) {
        let cache = &*cache.name;
        tracing::warn!(cache, %cause, "a value was not stored; further ones are only counted");
    }
}
