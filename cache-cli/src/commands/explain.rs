//! `explain`: what Redis has for one key.

use std::fmt;

use cache_core::__cli::{EntrySummary, describe_rows};
use cache_core::Codec;
use cache_core::store::{Group, StoreTime};
use serde::Serialize;

use crate::args::KeyArgs;
use crate::entry::{Found, PendingWrite, State, existing_keys};
use crate::error::Result;
use crate::names::GivenKey;
use crate::namespace::{IfUnknown, Namespace};
use crate::output::{Seconds, Text};

/// The most tags, and the most inputs, that the text lists. An entry can have thousands.
const MAX_LISTED: usize = 20;

#[derive(Serialize)]
pub(super) struct Explanation {
    key: Text,
    state: State,
    reason: Option<Text>,
    pending_write: PendingWrite,
    /// Whether a load or a put of the key is running.
    claimed: bool,
    held_off_for: Option<Seconds>,
    entry: Option<Entry>,
}

#[derive(Serialize)]
struct Entry {
    age: Seconds,
    fresh_for: Option<Seconds>,
    expires_in: Seconds,
    load_time: Seconds,
    negative: bool,
    bytes: usize,
    codec: Option<&'static str>,
    version: u32,
    tags: Vec<Text>,
    depends_on: Vec<Text>,
    /// What the tags of `cache-sqlx` stand for.
    depends_on_rows: Vec<Text>,
}

pub(super) async fn explain(namespace: &Namespace, key: &KeyArgs) -> Result<Explanation> {
    let given = GivenKey::parse(&namespace.name, key)?;
    let existing = existing_keys(namespace, &given, IfUnknown::Fail).await?;
    let (found, pending_write) = Found::first(namespace, &existing, &given).await?;
    let now = namespace.now;
    Ok(Explanation {
        key: Text::new(found.key.as_str()),
        state: found.state,
        reason: found.reason.map(Text::new),
        pending_write,
        claimed: found.claimed_until > now,
        held_off_for: (found.held_until > now).then(|| Seconds(found.held_until.since(now))),
        entry: found.entry.map(|it| Entry::new(&it, found.state, now)),
    })
}

impl Entry {
    fn new(entry: &EntrySummary, state: State, now: StoreTime) -> Self {
        let tags = entry.stamps.iter().filter_map(|(group, _)| match group {
            Group::Tag(tag) => Some(&**tag),
            Group::Cache(_) => None,
        });
        Self {
            age: Seconds(now.since(entry.written)),
            fresh_for: (state == State::Fresh).then(|| Seconds(entry.fresh_until.since(now))),
            expires_in: Seconds(entry.usable_until.since(now)),
            load_time: Seconds(entry.load_time),
            negative: entry.value.is_none(),
            bytes: entry.value.map_or(0, |(_, len)| len),
            codec: entry.value.map(|(codec, _)| match codec {
                None => "ciphertext",
                Some(Codec::Bincode) => "bincode",
                Some(Codec::Json) => "json",
                Some(_) => "messagepack",
            }),
            version: entry.version,
            depends_on_rows: describe_rows(tags.clone()).iter().map(Text::new).collect(),
            tags: tags.map(Text::new).collect(),
            depends_on: entry
                .depends_on
                .iter()
                .map(|(key, _)| Text::new(key.as_str()))
                .collect(),
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<12}{}", "key", self.key)?;
        let mut line = |label, value: &dyn fmt::Display| write!(f, "\n{label:<12}{value}");
        let state = match self.state {
            State::None => "no entry in Redis",
            State::Fresh => "fresh",
            State::Stale => "stale",
            State::Void => "void",
            State::Unreadable => "unreadable",
        };
        match &self.reason {
            Some(reason) => line("state", &format_args!("{state}: {reason}"))?,
            None => line("state", &state)?,
        }
        let pending = match self.pending_write {
            PendingWrite::None => None,
            PendingWrite::InBacklog => Some("a write in the backlog, which readers see"),
            PendingWrite::DeadLetter => Some("a dead letter, which readers see"),
            PendingWrite::Unknown => Some("unknown: the ACL lacks +zscore, or a shard is away"),
        };
        if let Some(pending) = pending {
            line("pending", &pending)?;
        }
        if self.claimed {
            line("claimed", &"a load or a put is running")?;
        }
        if let Some(span) = &self.held_off_for {
            line("held off", &format_args!("no load is stored for {span}"))?;
        }
        let Some(entry) = &self.entry else {
            return Ok(());
        };
        line("age", &entry.age)?;
        if let Some(span) = &entry.fresh_for {
            line("fresh for", span)?;
        }
        line("expires in", &entry.expires_in)?;
        line("load time", &entry.load_time)?;
        match entry.codec {
            Some(codec) => line("value", &format_args!("{} bytes of {codec}", entry.bytes))?,
            None => line("value", &"none: the origin has no such thing")?,
        }
        line("version", &entry.version)?;
        for (label, names) in [
            ("depends on", &entry.depends_on_rows),
            ("tag", &entry.tags),
            ("made from", &entry.depends_on),
        ] {
            for name in names.iter().take(MAX_LISTED) {
                line(label, name)?;
            }
            if names.len() > MAX_LISTED {
                let more = names.len() - MAX_LISTED;
                line("", &format_args!("and {more} more, which --json lists"))?;
            }
        }
        Ok(())
    }
}
