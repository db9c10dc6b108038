//! What each level holds for one key, for whoever must find out why a value was served.

use std::time::Duration;

use serde::Serialize;

use crate::config::Policy;
use crate::entry::{Envelope, Freshness, Lifetime, Stamps};
use crate::instance::{CacheState, Instance};
use crate::l2::L2;
use crate::manager::CacheManager;
use crate::runtime::{MonoTime, TtlTime};
use crate::store::{Group, Key};

/// Longer than any key.
const MAX_KEY_LEN: usize = 512;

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

    pub(crate) async fn of(
        instance: &Instance,
        cache: &CacheState,
        policy: &Policy,
        key: &Key,
    ) -> Self {
        let now = instance.clock.ttl_time();
        let l1 = cache
            .l1
            .peek(key.as_str())
            .filter(|_| policy.l1)
            .and_then(|entry| {
                let freshness = entry.freshness_in_l1(policy, now);
                let size = (!entry.is_negative()).then_some(entry.size);
                Sighting::new(&entry.life, freshness, size, &entry.stamps, policy, now)
            });
        let l2 = match L2::of(instance, cache, policy) {
            Some(l2) => Sighting::in_l2(l2, key).await,
            None => None,
        };
        Self { l1, l2 }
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

    fn new(
        life: &Lifetime,
        freshness: Freshness,
        size: Option<usize>,
        stamps: &Stamps,
        policy: &Policy,
        now: TtlTime,
    ) -> Option<Self> {
        let tags = stamps.iter().filter_map(|stamp| match stamp.group() {
            Group::Tag(tag) => Some(tag.to_string()),
            Group::Cache(_) => None,
        });
        let fresh_for = (freshness == Freshness::Fresh).then(|| life.fresh_for(policy, now));
        (freshness != Freshness::Gone).then(|| Self {
            age: life.age(now),
            fresh_for: fresh_for.unwrap_or_default(),
            negative: size.is_none(),
            size: size.unwrap_or(0),
            tags: tags.collect(),
        })
    }

    async fn in_l2(l2: L2<'_>, key: &Key) -> Option<Self> {
        let budget = &mut l2.link.budget();
        l2.avoid_backlog(Some(key), &[]).ok()?;
        let stored = l2
            .ask("read", budget, l2.link.session.read(key))
            .await
            .ok()??;
        let envelope = Envelope::open(stored.bytes.clone(), &l2.link.namespace, key).ok();
        let envelope = envelope.filter(|it| it.meaning.version == l2.policy.version)?;
        let verified = l2.verify(&envelope, MonoTime::MAX, budget).await.ok()??;
        let now = l2.instance.clock.ttl_time();
        let life = l2.life(&stored, &envelope, &verified, now);
        let size = envelope.payload.map(|payload| payload.bytes.len());
        let freshness = life.freshness(l2.policy, now, None);
        Self::new(&life, freshness, size, &verified.stamps, l2.policy, now)
    }
}

impl CacheManager {
    /// What each level holds for a key that is written as in the store, such as `acme:7`. `None` if no
    /// code has used the cache.
    pub async fn explain(&self, cache: &str, key: &str) -> Option<Explanation> {
        let (cache, policy) = self.in_use(cache)?;
        let is_written = |byte: u8| byte.is_ascii_graphic() && !b"{}".contains(&byte);
        if key.len() > MAX_KEY_LEN || !key.bytes().all(is_written) {
            return Some(Explanation::default());
        }
        let key = Key::new([&cache.prefix, key].concat());
        Some(Explanation::of(self.instance(), &cache, &policy, &key).await)
    }
}
