//! An answer on its way to becoming an entry. Fills and puts share this.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use super::cache::CacheState;
use super::state::Instance;
use crate::config::Policy;
use crate::context::Frame;
use crate::entry::codec::Payload;
use crate::entry::key::EncodedKey;
use crate::entry::{
    Answer, AnyValue, Entry, Envelope, IdleTimer, Lifetime, MAX_TAGS, Meaning, Owner, Stamp,
    Stamps, Times, any_superseded,
};
use crate::l1::{Author, JournalPosition};
use crate::l2::{Budget, L2, StampSnapshot, Unavailable};
use crate::runtime::{EarliestTime, MonoTime, TtlTime};
use crate::store::{Group, Key, Record, StoreTime, Target};
use crate::telemetry::Count;

#[derive(Clone)]
pub(crate) struct Draft {
    value: Option<AnyValue>,
    payload: Option<Payload>,
    storable: bool,
    from_stale: bool,
    meaning: Meaning,
    life: Lifetime,
    usage: Option<Arc<IdleTimer>>,
    /// How long L2 is to keep it if nobody reads it.
    kept_for: Duration,
    row_version: Option<u64>,
    stamps: Stamps,
    /// How many of the stamps were watched before the body. The rest are tags of its result.
    early: usize,
}

/// The body that gave an answer.
#[derive(Clone, Copy)]
pub(crate) struct Provenance<'a> {
    pub(crate) owner: Owner,
    pub(crate) frame: &'a Frame,
    pub(crate) took: Duration,
}

pub(crate) fn groups<'a>(
    cache: &CacheState,
    tags: &'a [EncodedKey],
) -> impl Iterator<Item = Group> + use<'a> {
    std::iter::once(cache.group.clone()).chain(tags.iter().map(tag_group))
}

fn tag_group(tag: &EncodedKey) -> Group {
    Group::Tag(tag.as_str().into())
}

impl Draft {
    pub(crate) fn new(
        instance: &Instance,
        cache: &CacheState,
        policy: &Policy,
        from: Provenance<'_>,
        mut stamps: Stamps,
        answer: Answer,
    ) -> Self {
        let early = stamps.len();
        let mut late: Vec<Group> = answer.tags.iter().map(tag_group).collect();
        late.sort_unstable();
        late.dedup();
        late.retain(|group| stamps.iter().all(|stamp| stamp.group() != group));
        if !late.is_empty() {
            stamps.extend(instance.local.stamps.watch(late));
        }

        let now = instance.clock.ttl_time();
        let l2 = L2::of(instance, cache, policy);
        let written = l2.map_or_else(StoreTime::here, |l2| l2.link.store_time(now));
        let negative = answer.value.is_none();
        let times = Times::new(policy, negative, written, answer.ttl, from.took);
        let life = Lifetime::new(times, policy, negative, (now, written));
        let life = if l2.is_some() {
            life
        } else {
            life.only_in_l1(policy)
        };
        let usable_for = life.usable_for(now);
        let usage = |idle_ttl| Arc::new(IdleTimer::new(idle_ttl, now, idle_ttl, usable_for));
        let mut draft = Self {
            value: answer.value,
            payload: None,
            storable: answer.storable && !from.frame.used_stale(),
            from_stale: from.frame.used_stale(),
            meaning: Meaning {
                owner: from.owner,
                version: policy.version,
            },
            life,
            usage: policy.idle_ttl.map(usage),
            kept_for: policy.idle_ttl.map_or(usable_for, |it| it.min(usable_for)),
            row_version: answer.row_version,
            stamps,
            early,
        };
        if draft.stamps.len() > 1 + MAX_TAGS {
            draft.refuse(cache, &format_args!("it has more than {MAX_TAGS} tags"));
        }
        if let Some(value) = draft.value.as_ref().filter(|_| draft.storable) {
            match value.encode(policy.codec, policy.max_value_bytes) {
                Ok(payload) => draft.payload = Some(payload),
                Err(error) => draft.refuse(cache, &error),
            }
        }
        draft
    }

    pub(crate) fn is_storable(&self) -> bool {
        self.storable
    }

    pub(crate) fn is_superseded(&self) -> bool {
        any_superseded(&self.stamps)
    }

    /// Whether a hold was in force, as far as this instance has heard, when the load `began`.
    pub(crate) fn is_held(&self, instance: &Instance, key: &Key, began: TtlTime) -> bool {
        let groups = self
            .stamps
            .iter()
            .map(|it| Target::Group(it.group().clone()));
        let key = std::iter::once_with(|| Target::Key(key.clone()));
        instance.local.holds.cover(groups.chain(key), began)
    }

    /// Notes its row version on this instance, and says whether that knows no newer one.
    pub(crate) fn advances(&self, instance: &Instance, cache: &CacheState, key: &Key) -> bool {
        self.row_version.is_none_or(|version| {
            let now = instance.clock.ttl_time();
            let until = now + self.life.usable_for(now);
            cache.row_versions.advance(key, version, now, until)
        })
    }

    pub(crate) fn has_late_tags(&self) -> bool {
        self.stamps.len() > self.early
    }

    pub(crate) fn has_overtaken_tags(&self) -> bool {
        any_superseded(&self.stamps[self.early..])
    }

    /// Adds the tags of the result to `basis`. They were read after the body, so they count only if
    /// the journal, once it is confirmed, shows no invalidation of them.
    pub(crate) async fn complete(
        &self,
        basis: &mut StampSnapshot,
        l2: L2<'_>,
        budget: &mut Budget,
    ) -> Result<(), Unavailable> {
        let late = &self.stamps[self.early..];
        if !late.is_empty() {
            l2.avoid_backlog(None, late)?;
            let late = l2.basis(late, MonoTime::MAX, budget).await?;
            basis.values.extend(late.values);
        }
        Ok(())
    }

    /// Voids each tag of the result that was invalidated since `mark`, before it could be watched.
    pub(crate) fn check_late_tags(
        &mut self,
        instance: &Instance,
        mark: JournalPosition,
        author: Author,
    ) {
        for stamp in &mut self.stamps[self.early..] {
            let target = Target::Group(stamp.group().clone());
            if instance.local.journal.touched(&target, mark, author) {
                *stamp = Stamp::overtaken(stamp.group().clone());
            }
        }
    }

    /// What L2 is to keep.
    pub(crate) fn record(&self, l2: L2<'_>, key: &Key, basis: &StampSnapshot) -> Option<Record> {
        let stamps = self.stamps.iter().zip(&basis.values);
        let tags = stamps.filter_map(|(stamp, &value)| match stamp.group() {
            Group::Tag(name) => Some((Arc::clone(name), value.into())),
            Group::Cache(_) => None,
        });
        let envelope = Envelope {
            times: self.life.times,
            meaning: self.meaning,
            cache_stamp: (*basis.values.first()?).into(),
            tags: tags.collect(),
            payload: self.payload.clone(),
        };
        let complete = basis.values.len() == self.stamps.len();
        let bytes = envelope
            .seal(&l2.link.namespace, key)
            .filter(|_| complete)?;
        Some(Record::new(bytes, self.kept_for).with_row_version(self.row_version))
    }

    /// What L1 and the waiting callers get.
    pub(crate) fn into_entry(self, key: &Key, as_of: MonoTime) -> Arc<Entry> {
        Arc::new(Entry {
            key: key.clone(),
            value: self.value,
            meaning: self.meaning,
            purged: EarliestTime::never(),
            usage: self.usage,
            from_stale: self.from_stale,
            life: self.life,
            stamps: self.stamps,
            as_of,
            size: self.payload.map_or(0, |payload| payload.bytes.len()),
        })
    }

    fn refuse(&mut self, cache: &CacheState, cause: &dyn Display) {
        self.storable = false;
        if cache.counters.add_first(Count::Unstorable) {
            let cache = &*cache.name;
            tracing::warn!(cache, %cause, "a value was not stored; further ones are only counted");
        }
    }
}
