//! What each level holds for one key, for whoever must find out why a value was served.

use std::time::Duration;

use serde::Serialize;

use super::lookup::{Lookup, UsableEntry};
use crate::context::Context;
use crate::entry::codec::Purpose;
use crate::entry::key::EncodedKey;
use crate::entry::{
    Criteria, EarlyRefresh, Envelope, Floor, Owner, Reader, Source, ValueType, judge,
};
use crate::instance::CacheView;
use crate::l2::{Budget, Fetched, NoEntry};
use crate::queries::describe_rows;
use crate::runtime::MonoTime;
use crate::store::Key;
use crate::telemetry::Level;

/// What each level holds for one key. It never shows the value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Explanation {
    l1: Option<Sighting>,
    l2: Option<Sighting>,
    l2_status: L2Status,
    /// Whether the key has a form that no read of the cache has used on this instance.
    unknown_form: bool,
}

/// Whether the store said what it has for the key, and if not, why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum L2Status {
    Answered,
    /// It is down, failed or took too long.
    Unanswered,
    /// This instance has yet to deliver an invalidation of the key, so the store is not asked.
    InvalidationQueued,
    /// The cache has `l2 = false`.
    Off,
    NoStore,
    /// No entry can have this key, so neither level is asked.
    #[default]
    ImpossibleKey,
}

/// An entry that could still be served, fresh or stale.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Sighting {
    age: Duration,
    fresh_for: Duration,
    /// The value is still fresh, but L1's time for it is over: it is kept only as a stale one.
    past_l1_ttl: bool,
    negative: bool,
    size: usize,
    tags: Vec<String>,
    depends_on: Vec<String>,
    depends_on_rows: Vec<String>,
}

impl Explanation {
    /// The entry in this instance's memory.
    #[must_use]
    pub fn l1(&self) -> Option<&Sighting> {
        self.l1.as_ref()
    }

    /// The entry in the store, if that has one and answered.
    #[must_use]
    pub fn l2(&self) -> Option<&Sighting> {
        self.l2.as_ref()
    }

    /// Whether the store may have an entry that [`l2`](Self::l2) does not show: it did not answer, or
    /// has yet to get this instance's invalidation of the key.
    #[must_use]
    pub fn is_l2_unknown(&self) -> bool {
        matches!(
            self.l2_status,
            L2Status::Unanswered | L2Status::InvalidationQueued
        )
    }
}

impl Sighting {
    /// How long ago the origin gave the value.
    #[must_use]
    pub fn age(&self) -> Duration {
        self.age
    }

    /// How much longer its level serves it as fresh, which in L1 is at most `l1_ttl`. Zero after that.
    #[must_use]
    pub fn fresh_for(&self) -> Duration {
        self.fresh_for
    }

    /// Whether it says that there is no such thing.
    #[must_use]
    pub fn is_negative(&self) -> bool {
        self.negative
    }

    /// The size of the encoded value, in bytes.
    #[must_use]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Its tags, as they read in the store.
    pub fn tags(&self) -> impl Iterator<Item = &str> {
        self.tags.iter().map(String::as_str)
    }

    /// The entries that it was made from under `follow_nested`, at any depth, such as `roles:7`.
    pub fn depends_on(&self) -> impl Iterator<Item = &str> {
        self.depends_on.iter().map(String::as_str)
    }

    /// If it was made through `cache-sqlx`, a sentence for each table and condition that it depends on,
    /// and for each statement that depends on a whole table, with what would narrow that.
    pub fn depends_on_rows(&self) -> impl Iterator<Item = &str> {
        self.depends_on_rows.iter().map(String::as_str)
    }

    /// `size` is that of the encoded value.
    fn new(found: &UsableEntry, lookup: &Lookup<'_>, size: usize) -> Self {
        let (criteria, at) = (&lookup.criteria, lookup.view.instance.clock.now());
        let now = at.ttl;
        let (entry, is_stale) = (&found.entry, found.verdict.is_stale());
        let is_in_l1 = found.level == Level::L1;
        let (in_l1, in_l2) = entry.lifetime.fresh_for_by_level(criteria.policy, now);
        let fresh_for = if is_in_l1 { in_l1 } else { in_l2 };
        let without_l1_ttl = judge(
            entry,
            Source::Replaced,
            (found.as_of, lookup.floor),
            criteria,
            at,
        );
        let tags = entry.tags().iter().map(|stamp| stamp.group().name());
        let inputs = entry
            .dependencies()
            .into_iter()
            .flat_map(|it| &it.list.entries);
        Self {
            age: entry.lifetime.age(now),
            fresh_for: if is_stale { Duration::ZERO } else { fresh_for },
            past_l1_ttl: is_in_l1 && is_stale && !without_l1_ttl.is_stale(),
            negative: entry.is_negative(),
            size,
            depends_on_rows: describe_rows(tags.clone()),
            tags: tags.map(ToString::to_string).collect(),
            depends_on: inputs.map(|(key, _)| key.as_str().to_owned()).collect(),
        }
    }
}

/// What a read of `value_type` would find at each level. It stores nothing.
pub(crate) async fn explain(
    view: CacheView<'_>,
    (key, owner): (&Key, Owner),
    tags: &[EncodedKey],
    value_type: ValueType,
) -> Explanation {
    let CacheView {
        instance, policy, ..
    } = view;
    if view.cache.l1.is_storing(key) {
        instance.finish_fills().await;
    }
    let (budget, began) = (instance.budget(), instance.clock.event_time());
    let lookup = Lookup {
        view,
        context: &Context::default(),
        key: key.as_str(),
        began,
        floor: instance
            .floor(policy, key.as_str(), began)
            .unwrap_or(Floor::at(began)),
        criteria: Criteria {
            reader: Reader {
                value_type,
                takes_negative: true,
                owner,
                rules: None,
            },
            tags,
            checked: None,
            policy,

            early_refresh: EarlyRefresh::Never,
            follows_nested: policy.follow_nested,
        },
    };
    let confirmed = instance.confirmed();
    let in_l1 = view
        .cache
        .l1
        .entries
        .peek(key.as_str())
        .filter(|_| policy.l1);
    let l1 = in_l1
        .and_then(|it| lookup.judge_in_l1(it, confirmed, instance.clock.now()))
        .map(|hit| {
            let encoded = hit
                .entry
                .value
                .as_ref()
                .and_then(|it| it.encode(Purpose::Measure, policy.codec, usize::MAX).ok());
            Sighting::new(&hit, &lookup, encoded.map_or(0, |it| it.0.bytes.len()))
        });
    let (l2, l2_status) = match in_l2(&lookup, key, &budget).await {
        Ok(found) => (found, L2Status::Answered),
        Err(status) => (None, status),
    };
    let forms = &view.cache.mistakes.key_forms;
    let parts = key.as_str().strip_prefix(&view.cache.prefix);
    Explanation {
        l1,
        l2,
        l2_status,
        unknown_form: parts.is_some_and(|it| forms.rules_out(it)),
    }
}

/// The entry that the store has for a read, or why that is not known.
async fn in_l2(
    lookup: &Lookup<'_>,
    key: &Key,
    budget: &Budget,
) -> Result<Option<Sighting>, L2Status> {
    let (view, began) = (lookup.view, lookup.began);
    view.instance.l2.as_ref().ok_or(L2Status::NoStore)?;
    let l2 = view.l2().ok_or(L2Status::Off)?;
    l2.check_backlog(Some(key), &[])
        .map_err(|_| L2Status::InvalidationQueued)?;
    let stored = l2.peek(key, budget).await;
    let Some(stored) = &stored.map_err(|_| L2Status::Unanswered)? else {
        return Ok(None);
    };
    let fetched = Fetched {
        key,
        stored,
        began,
        call_began: began,
        has_body: false,
        known: None,
    };
    let value_type = lookup.criteria.reader.value_type;
    let now = view.instance.clock.now();
    match l2
        .decode(&fetched, value_type, (MonoTime::MAX, now.ttl), budget)
        .await
    {
        Ok(entry) => {
            let envelope = Envelope::decode(
                &stored.bytes,
                &l2.level.client.namespace,
                key,
                l2.level.keyring.as_ref(),
            );
            let size = envelope
                .ok()
                .and_then(|it| it.payload)
                .map_or(0, |it| it.bytes.len());
            let hit = lookup.judge((entry, Level::L2), Source::L2, began, now);
            Ok(hit.map(|it| Sighting::new(&it, lookup, size)))
        }
        Err(NoEntry::Unavailable) => Err(L2Status::Unanswered),
        Err(_) => Ok(None),
    }
}
