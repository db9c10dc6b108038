//! What each level holds for one key, for whoever must find out why a value was served.

use std::time::Duration;

use serde::Serialize;

use super::lookup::{Lookup, UsableEntry};
use crate::config::Policy;
use crate::context::Context;
use crate::entry::key::EncodedKey;
use crate::entry::{CheckedEntries, Criteria, EarlyRefresh, Owner, Reader, Source, ValueType};
use crate::instance::CacheView;
use crate::l1::Entries;
use crate::l2::Fetched;
use crate::runtime::{MonoTime, TtlTime};
use crate::store::Key;
use crate::telemetry::Level;

/// What each level holds for one key. It never shows the value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Explanation {
    l1: Option<Sighting>,
    l2: Option<Sighting>,
}

/// An entry that could still be served, fresh or stale.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Sighting {
    age: Duration,
    fresh_for: Duration,
    negative: bool,
    size: usize,
    tags: Vec<String>,
    depends_on: Vec<String>,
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
}

impl Sighting {
    /// How long ago the origin gave the value.
    #[must_use]
    pub fn age(&self) -> Duration {
        self.age
    }

    /// How much longer it is fresh. Zero if it is stale.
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

    fn new(UsableEntry { entry, verdict, .. }: UsableEntry, policy: &Policy, now: TtlTime) -> Self {
        let fresh_for = (!verdict.is_stale()).then(|| entry.lifetime.fresh_for(policy, now));
        let tags = entry.stamps.iter().filter_map(|stamp| stamp.group().tag());
        let inputs = entry.dependencies.iter().flat_map(|it| &it.list.entries);
        Self {
            age: entry.lifetime.age(now),
            fresh_for: fresh_for.unwrap_or_default(),
            negative: entry.is_negative(),
            size: entry.size as usize,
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
    let (budget, began) = (instance.budget(), instance.clock.event_time());
    let lookup = Lookup {
        view,
        context: &Context::default(),
        key: key.as_str(),
        began,
        criteria: Criteria {
            reader: Reader {
                value_type,
                takes_negative: true,
                owner,
                rules: None,
            },
            tags,
            checked: &CheckedEntries::default(),
            policy,
            floor: instance.floor(policy, key.as_str(), began).unwrap_or(began),
            early_refresh: EarlyRefresh::Never,
            follows_nested: policy.follow_nested,
        },
    };
    let sighting = |hit| Sighting::new(hit, policy, instance.clock.ttl_time());
    let l1 = lookup
        .in_l1(Entries::peek, instance.clock.ttl_time())
        .map(sighting);
    let l2 = async {
        let l2 = view.l2()?;
        let stored = &l2.peek(key, &budget).await.ok()??;
        let entry = l2
            .decode(
                Fetched {
                    key,
                    stored,
                    began,
                    call_began: began,
                },
                value_type,
                MonoTime::MAX,
                &budget,
            )
            .await
            .ok()?;
        lookup.judge(
            (entry, Level::L2),
            Source::L2,
            began,
            instance.clock.ttl_time(),
        )
    };
    Explanation {
        l1,
        l2: l2.await.map(sighting),
    }
}
