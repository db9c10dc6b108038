//! `dead-letters`: the writes that a write-behind sink has given up on.
//!
//! A letter's cause is the sink's own error, which may quote the value, so it is not printed.

use std::fmt;
use std::sync::Arc;

use cache_core::store::behind::Item;
use cache_core::store::{Key, StoreError, StoreTime, Target};
use futures_util::future::try_join_all;
use serde::Serialize;

use crate::args::KeyArgs;
use crate::confirm::Consent;
use crate::error::{Error, Result};
use crate::names::{self, GivenKey};
use crate::namespace::{IfUnknown, Namespace};
use crate::output::{Seconds, Text, table};
use crate::writer::Writer;

/// How many letters are handled at once, so that other calls get in between.
const STEP: u64 = 500;

#[derive(Serialize)]
pub(super) struct Listing {
    cache: Text,
    total: u64,
    dead_letters: Vec<Letter>,
}

#[derive(Serialize)]
struct Letter {
    key: Text,
    kind: &'static str,
    attempts: u64,
    /// Of its latest write.
    age: Seconds,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Done {
    Replayed { cache: Text, replayed: u64 },
    Discarded { cache: Text, discarded: u64 },
}

pub(super) async fn list(namespace: &Namespace, cache: &str, limit: u32) -> Result<Listing> {
    let (cache, total) = count(namespace, cache).await?;
    let items = namespace
        .inspector
        .dead_letters(&cache, limit, namespace.now)
        .await?;
    let letter = |item: &Item| {
        // A sequence is the time of its write, in microseconds.
        let written = StoreTime::from_nanos(item.part.sequence.saturating_mul(1000));
        Letter {
            key: Text::new(item.key.as_str()),
            kind: item.part.amount.map_or("value", |_| "counter"),
            attempts: item.strikes,
            age: Seconds(namespace.now.since(written)),
        }
    };
    Ok(Listing {
        cache: Text::new(cache),
        total,
        dead_letters: items.iter().map(letter).collect(),
    })
}

pub(super) async fn replay(namespace: &Namespace, cache: &str, consent: Consent) -> Result<Done> {
    // Counted first, or writes that fail again meanwhile could keep this going.
    let (cache, total) = count(namespace, cache).await?;
    let (writer, mut replayed) = (Writer::join(namespace, consent).await?, 0);
    while replayed < total {
        let step = STEP.min(total - replayed);
        match writer.pending_writes()?.replay(&cache, step).await? {
            0 => break,
            count => replayed += count,
        }
    }
    Ok(Done::Replayed {
        cache: Text::new(cache),
        replayed,
    })
}

pub(super) async fn discard(
    namespace: &Namespace,
    key: &KeyArgs,
    consent: Consent,
) -> Result<Done> {
    if key.key.is_none() && !key.cache.contains(':') {
        return Err(Error::usage(
            "give a key after the cache, or --all for every dead letter of the cache",
        ));
    }
    let given = GivenKey::parse(&namespace.name, key)?;
    let Some(key) = &dead_key(namespace, &given).await? else {
        namespace
            .require_cache(&given.cache, IfUnknown::SuggestDrained)
            .await?;
        return Err(Error::UnknownDeadLetter);
    };
    consent.require(&format!(
        "drop the dead letter of {}, so that the database never gets that write",
        key.as_str()
    ))?;
    let writer = Writer::join(namespace, consent).await?;
    // A dead letter is the oldest pending write of its key.
    let pending = writer.pending_writes()?.pending(key).await?;
    let oldest = pending.parts.first().ok_or(Error::UnknownDeadLetter)?;
    let letter = (key.clone(), oldest.sequence);
    match discard_and_evict(&writer, &[letter]).await? {
        0 => Err(Error::UnknownDeadLetter),
        discarded => Ok(Done::Discarded {
            cache: Text::new(key.cache()),
            discarded,
        }),
    }
}

pub(super) async fn discard_all(
    namespace: &Namespace,
    cache: &str,
    consent: Consent,
) -> Result<Done> {
    let (cache, total) = count(namespace, cache).await?;
    consent.require(&format!(
        "drop the dead letters of {cache}, {total} in all, so that the database never gets those writes"
    ))?;
    let (writer, mut discarded) = (Writer::join(namespace, consent).await?, 0);
    while discarded < total {
        let step = STEP.min(total - discarded);
        let items = writer.pending_writes()?.dead_letters(&cache, step).await?;
        let letters: Vec<_> = items
            .into_iter()
            .map(|it| (it.key, it.part.sequence))
            .collect();
        match discard_and_evict(&writer, &letters).await? {
            0 => break,
            count => discarded += count,
        }
    }
    Ok(Done::Discarded {
        cache: Text::new(cache),
        discarded,
    })
}

/// The escaped name of a cache that exists, and how many dead letters it has.
async fn count(namespace: &Namespace, cache: &str) -> Result<(Arc<str>, u64)> {
    let cache = names::escaped(cache);
    let backlog = namespace.inspector.backlog(&cache, namespace.now).await?;
    if backlog.keys == 0 && backlog.dead == 0 {
        namespace
            .require_cache(&cache, IfUnknown::SuggestDrained)
            .await?;
    }
    Ok((cache, backlog.dead))
}

/// The likeliest reading of `given` that has a dead letter.
async fn dead_key(namespace: &Namespace, given: &GivenKey) -> Result<Option<Key>> {
    for key in given.keys_with_prefix().chain(given.keys()) {
        if namespace.inspector.backlog_of_key(&key).await?.dead > 0 {
            return Ok(Some(key));
        }
    }
    Ok(None)
}

/// Says how many of `letters` were still dead. Reads are served a dead letter's value, and cache it,
/// so the keys are evicted even if a discard has failed.
async fn discard_and_evict(writer: &Writer, letters: &[(Key, u64)]) -> Result<u64> {
    let store = writer.pending_writes()?;
    let discards = letters
        .iter()
        .map(|(key, sequence)| store.discard(key, *sequence));
    let discarded: Result<Vec<bool>, StoreError> = try_join_all(discards).await;
    let targets = letters.iter().map(|(key, _)| Target::Key(key.clone()));
    match (discarded, writer.evict(targets.collect()).await) {
        (Ok(discarded), Ok(())) => Ok(discarded.into_iter().map(u64::from).sum()),
        (Err(cause), _) => Err(Error::DiscardUnfinished(cause.to_string())),
        (_, Err(Error::NotApplied(cause))) => Err(Error::DiscardUnfinished(cause)),
        (_, Err(error)) => Err(error),
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            cache,
            total,
            dead_letters,
        } = self;
        if !dead_letters.is_empty() {
            let rows = dead_letters.iter().map(|it| {
                [
                    it.key.to_string(),
                    it.kind.into(),
                    it.attempts.to_string(),
                    it.age.to_string(),
                ]
            });
            writeln!(f, "{}", table(["KEY", "KIND", "ATTEMPTS", "AGE"], rows))?;
        }
        write!(
            f,
            "Dead letters of {cache}: {} listed, {total} in all.",
            dead_letters.len()
        )
    }
}

impl fmt::Display for Done {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Replayed { cache, replayed } => {
                write!(
                    f,
                    "Dead letters of {cache} returned to the backlog: {replayed}."
                )
            }
            Self::Discarded { cache, discarded } => {
                write!(f, "Dead letters of {cache} discarded: {discarded}.")
            }
        }
    }
}
