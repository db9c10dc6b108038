//! `evict`, `evict-tag` and `clear`.

use std::fmt;

use cache_core::store::{Group, Target};
use serde::Serialize;

use crate::args::KeyArgs;
use crate::confirm::Consent;
use crate::entry::{Found, PendingWrite, State};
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
    },
    Tag {
        tag: Text,
        was_in_use: bool,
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
    let (Found { key, state, .. }, pending_write) =
        Found::look_up(namespace, &given, if_unknown).await?;
    // The key as it was typed may be in some L1 although Redis lacks it.
    let literal = given.literal.filter(|it| *it != key);
    let targets = literal
        .into_iter()
        .chain([key.clone()])
        .map(Target::Key)
        .collect();
    Writer::join(namespace, consent)
        .await?
        .evict(targets)
        .await?;
    Ok(Evicted::Key {
        key: Text::new(key.as_str()),
        had_entry: matches!(state, State::Fresh | State::Stale),
        state,
        pending_write,
    })
}

pub(super) async fn tag(namespace: &Namespace, tag: &str, consent: Consent) -> Result<Evicted> {
    let tag = names::tag(&namespace.name, tag)?;
    let group = Group::Tag(tag.into());
    let (stamp, _) = namespace
        .inspector
        .stamp(&group, &namespace.control)
        .await?;
    let writer = Writer::join(namespace, consent).await?;
    writer.evict(vec![Target::Group(group)]).await?;
    Ok(Evicted::Tag {
        tag: Text::new(tag),
        was_in_use: stamp.is_some(),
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
            } => write!(f, "Evicted the tag {tag}."),
            Self::Tag {
                tag,
                was_in_use: false,
            } => write!(
                f,
                "Redis had no entry with the tag {tag}. Instances drop any in L1."
            ),
            Self::Cache { cache } => write!(f, "Cleared {cache}."),
        }
    }
}
