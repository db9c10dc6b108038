//! `evict`, `evict-tag` and `clear`.

use std::fmt;

use cache_core::store::{Group, Target};
use futures_util::future::try_join_all;
use serde::Serialize;

use crate::args::KeyArgs;
use crate::confirm::Consent;
use crate::entry::{Found, PendingWrite, State, existing_keys};
use crate::error::Result;
use crate::names::{self, GivenKey};
use crate::namespace::{IfUnknown, Namespace};
use crate::output::Text;
use crate::writer::Writer;

/// A write that was applied, and what Redis had just before it.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Evicted {
    Key {
        key: Text,
        had_entry: bool,
        state: State,
        pending_write: PendingWrite,
        /// Further keys that the text can mean, and that Redis had.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        also: Vec<Text>,
    },
    Tag {
        tag: Text,
        was_in_use: bool,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        also: Vec<Text>,
    },
    Cache {
        cache: Text,
    },
}

pub(super) async fn key(
    namespace: &Namespace,
    key: &KeyArgs,
    if_unknown: IfUnknown,
    consent: Consent,
) -> Result<Evicted> {
    let given = GivenKey::parse(&namespace.name, key)?;
    let existing = existing_keys(namespace, &given, if_unknown).await?;
    let (Found { key, state, .. }, pending_write) =
        Found::first(namespace, &existing, &given).await?;
    // What Redis lacks may be in some L1: any reading if it has none, and the text with its prefix.
    let mut keys = if existing.is_empty() {
        given.keys().collect()
    } else {
        existing.clone()
    };
    let as_typed = given.keys_with_prefix().next();
    keys.extend(as_typed.filter(|it| !existing.contains(it)));
    let writer = Writer::join(namespace, consent).await?;
    writer
        .evict(keys.into_iter().map(Target::Key).collect())
        .await?;
    if existing.is_empty() && if_unknown != IfUnknown::GoAhead {
        given.readings.require_complete()?;
    }
    Ok(Evicted::Key {
        key: Text::new(key.as_str()),
        had_entry: matches!(state, State::Fresh | State::Stale),
        state,
        pending_write,
        also: existing
            .iter()
            .skip(1)
            .map(|it| Text::new(it.as_str()))
            .collect(),
    })
}

pub(super) async fn tag(namespace: &Namespace, tag: &str, consent: Consent) -> Result<Evicted> {
    let readings = names::tag(&namespace.name, tag);
    let group = |name: &String| Group::Tag(name.as_str().into());
    let if_in_use = async |name| -> Result<Option<&String>> {
        let (stamp, _) = namespace
            .inspector
            .stamp(&group(name), &namespace.control)
            .await?;
        Ok(stamp.map(|_| name))
    };
    let in_use = try_join_all(readings.names.iter().map(if_in_use)).await?;
    let in_use: Vec<_> = in_use.into_iter().flatten().collect();
    if in_use.is_empty() {
        readings.refuse_pattern()?;
    }
    // A cache that is only in L1 leaves no stamp, so the tag as typed goes in any case, and every
    // reading if Redis has none.
    let as_typed = &readings.names[0];
    let is_wanted =
        |name: &&String| in_use.is_empty() || *name == as_typed || in_use.contains(name);
    let targets = readings
        .names
        .iter()
        .filter(is_wanted)
        .map(group)
        .map(Target::Group);
    Writer::join(namespace, consent)
        .await?
        .evict(targets.collect())
        .await?;
    if in_use.is_empty() {
        readings.require_complete()?;
    }
    Ok(Evicted::Tag {
        tag: Text::new(in_use.first().unwrap_or(&as_typed)),
        was_in_use: !in_use.is_empty(),
        also: in_use.iter().skip(1).map(Text::new).collect(),
    })
}

pub(super) async fn cache(
    namespace: &Namespace,
    cache: &str,
    if_unknown: IfUnknown,
    consent: Consent,
) -> Result<Evicted> {
    let cache = names::escaped(cache);
    namespace.require_cache(&cache, if_unknown).await?;
    consent.require(&format!(
        "evict every entry of {cache} in {}, so that its origin gets all of its reads",
        namespace.name
    ))?;
    let writer = Writer::join(namespace, consent).await?;
    writer
        .evict(vec![Target::Group(Group::Cache(cache.clone()))])
        .await?;
    Ok(Evicted::Cache {
        cache: Text::new(cache),
    })
}

impl fmt::Display for Evicted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key {
                key,
                state,
                pending_write,
                also,
                ..
            } => {
                let had = match state {
                    State::Fresh => Some("a fresh entry"),
                    State::Stale => Some("a stale entry"),
                    State::Void => Some("only an entry that was void already"),
                    State::Unreadable => Some("only bytes that were no entry"),
                    State::None => None,
                };
                match had {
                    Some(had) => write!(f, "Evicted {key}. Redis had {had}.")?,
                    None => write!(
                        f,
                        "Redis had no entry for {key}. Instances drop any copy in L1."
                    )?,
                }
                write_also(f, also)?;
                f.write_str(match pending_write {
                    PendingWrite::InBacklog => {
                        "\nIt has a pending write, which readers still see: an evict does not withdraw it."
                    }
                    PendingWrite::DeadLetter => {
                        "\nIt has a dead letter, which readers still see: an evict does not withdraw it, \
                         but `dead-letters discard` does."
                    }
                    PendingWrite::None | PendingWrite::Unknown => "",
                })
            }
            Self::Tag {
                tag,
                was_in_use: true,
                also,
            } => {
                write!(f, "Evicted the tag {tag}.")?;
                write_also(f, also)
            }
            Self::Tag {
                tag,
                was_in_use: false,
                ..
            } => write!(
                f,
                "Redis had no entry with the tag {tag}. Instances drop any in L1."
            ),
            Self::Cache { cache } => write!(f, "Cleared {cache}."),
        }
    }
}

fn write_also(f: &mut fmt::Formatter<'_>, names: &[Text]) -> fmt::Result {
    names
        .iter()
        .try_for_each(|name| write!(f, "\nAlso evicted {name}, which the same text can mean."))
}
