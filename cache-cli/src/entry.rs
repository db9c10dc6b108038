//! Finds a key in Redis, and works out what a reader would make of it.

use cache_core::__cli::EntrySummary;
use cache_core::store::{Group, Key, StampValue, StoreTime};
use futures_util::future::{join_all, try_join_all};
use serde::Serialize;

use crate::error::Result;
use crate::names::GivenKey;
use crate::namespace::{IfUnknown, Namespace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    None,
    Fresh,
    /// It may be served only under `stale_while_revalidate` or `stale_if_error`.
    Stale,
    /// It is a miss, and stays in Redis only until its TTL.
    Void,
    Unreadable,
}

/// A key's write-behind write that the database has yet to get. Readers see it, and no evict withdraws it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PendingWrite {
    None,
    InBacklog,
    DeadLetter,
    /// The ACL denies the question, or the shard with the pending writes is away.
    Unknown,
}

impl PendingWrite {
    /// It does not fail, since the key's entry can be explained and evicted without it.
    async fn of(namespace: &Namespace, key: &Key) -> Self {
        match namespace.inspector.backlog_of_key(key).await {
            Ok(backlog) if backlog.dead > 0 => Self::DeadLetter,
            Ok(backlog) if backlog.keys > 0 => Self::InBacklog,
            Ok(_) => Self::None,
            Err(_) => Self::Unknown,
        }
    }

    fn exists(self) -> bool {
        matches!(self, Self::InBacklog | Self::DeadLetter)
    }
}

/// The readings of `given` that have an entry or a pending write. Those with its prefix win over the others.
pub(crate) async fn existing_keys(
    namespace: &Namespace,
    given: &GivenKey,
    if_unknown: IfUnknown,
) -> Result<Vec<Key>> {
    let mut keys = existing(namespace, given.keys_with_prefix()).await?;
    if keys.is_empty() {
        keys = existing(namespace, given.keys()).await?;
    }
    if keys.is_empty() {
        given.readings.refuse_pattern()?;
        namespace.require_cache(&given.cache, if_unknown).await?;
    }
    Ok(keys)
}

async fn existing(namespace: &Namespace, keys: impl Iterator<Item = Key>) -> Result<Vec<Key>> {
    let if_it_exists = async |key: Key| -> Result<Option<Key>> {
        let slot = namespace
            .inspector
            .slot(&key, &namespace.control, namespace.now)
            .await?;
        let exists = slot.stored.is_some() || PendingWrite::of(namespace, &key).await.exists();
        Ok(exists.then_some(key))
    };
    let mut answers = join_all(keys.map(if_it_exists)).await;
    // A dead shard, which other readings fall on, must not keep the likeliest from being evicted.
    if let Some(Ok(Some(_))) = answers.first() {
        answers.retain(Result::is_ok);
    }
    answers.into_iter().filter_map(Result::transpose).collect()
}

/// What Redis has for one key.
pub(crate) struct Found {
    pub(crate) key: Key,
    pub(crate) state: State,
    /// Why it is in that state, unless it is fresh or missing.
    pub(crate) reason: Option<String>,
    pub(crate) entry: Option<EntrySummary>,
    pub(crate) claimed_until: StoreTime,
    /// The end of the longest hold-off on the key, its cache or its entry's tags.
    pub(crate) held_until: StoreTime,
}

impl Found {
    /// What Redis has for the first of `existing`, or else for the likeliest reading of `given`.
    pub(crate) async fn first(
        namespace: &Namespace,
        existing: &[Key],
        given: &GivenKey,
    ) -> Result<(Self, PendingWrite)> {
        let key = &existing.first().cloned().unwrap_or_else(|| given.key());
        let found = Self::with_inputs(namespace, key).await?;
        Ok((found, PendingWrite::of(namespace, key).await))
    }

    /// An entry lists its inputs at every depth, so theirs need no look.
    async fn with_inputs(namespace: &Namespace, key: &Key) -> Result<Self> {
        let (mut found, _) = Self::alone(namespace, key).await?;
        let Some(entry) = found.entry.as_ref().filter(|_| found.state != State::Void) else {
            return Ok(found);
        };
        let inputs = entry.depends_on.iter();
        let inputs = try_join_all(inputs.map(|(key, _)| Self::alone(namespace, key))).await?;
        let mut pairs = entry.depends_on.iter().zip(inputs);
        let changed = pairs.find(|((_, checksum), (input, is_invalidated))| {
            *is_invalidated
                || input
                    .entry
                    .as_ref()
                    .is_none_or(|it| it.checksum != *checksum)
        });
        if let Some(((key, _), _)) = changed {
            let reason = format!(
                "it was made from {}, which has changed or expired",
                key.as_str()
            );
            (found.state, found.reason) = (State::Void, Some(reason));
        }
        Ok(found)
    }

    /// Leaves out the entry's inputs. Also says whether an evict or a soft purge has reached it.
    async fn alone(namespace: &Namespace, key: &Key) -> Result<(Self, bool)> {
        let Namespace {
            inspector,
            control,
            now,
            name,
            ..
        } = namespace;
        let slot = inspector.slot(key, control, *now).await?;
        let read = (slot.stored.as_ref()).map(|it| EntrySummary::read(it, name, key));
        let groups = match &read {
            Some(Ok(entry)) => entry.stamps.iter().map(|it| it.0.clone()).collect(),
            _ => vec![Group::Cache(key.cache().into())],
        };
        let stamps = try_join_all(groups.iter().map(|it| inspector.stamp(it, control))).await?;
        let (stamps, holds): (Vec<_>, Vec<_>) = stamps.into_iter().unzip();
        let is_purged = slot.stored.is_some_and(|it| it.purged_at.is_some());

        let (mut entry, mut is_invalidated) = (None, false);
        let (state, reason) = match read {
            None => (State::None, None),
            Some(Err(cause)) => (State::Unreadable, Some(cause)),
            Some(Ok(summary)) => {
                let summary = entry.insert(summary);
                let invalidated = invalidation(summary, &stamps, is_purged);
                is_invalidated = invalidated.is_some();
                match invalidated {
                    _ if *now >= summary.usable_until => {
                        (State::Void, Some("it has expired".into()))
                    }
                    Some((state, reason)) => (state, Some(reason)),
                    None if *now < summary.fresh_until => (State::Fresh, None),
                    None => (State::Stale, Some("its TTL has passed".into())),
                }
            }
        };
        let found = Self {
            key: key.clone(),
            state,
            reason,
            entry,
            claimed_until: slot.claimed_until,
            held_until: holds.into_iter().fold(slot.held_until, Ord::max),
        };
        Ok((found, is_invalidated))
    }
}

/// What has reached `entry` since it was written, given the `stamps` now in force for its groups.
fn invalidation(
    entry: &EntrySummary,
    stamps: &[Option<StampValue>],
    mut is_purged: bool,
) -> Option<(State, String)> {
    if entry.may_lack_a_lost_write {
        return Some((
            State::Void,
            "its server has failed over or restarted since".into(),
        ));
    }
    match entry.is_purged(stamps) {
        Ok(by_group) => is_purged |= by_group,
        Err(Group::Tag(tag)) => return Some((State::Void, format!("its tag {tag} was evicted"))),
        Err(Group::Cache(_)) => return Some((State::Void, "its cache was cleared".into())),
    }
    is_purged.then(|| (State::Stale, "a soft purge has marked it".into()))
}
