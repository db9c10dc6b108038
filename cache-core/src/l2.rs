//! L2 as one cache may use it. The read and the write path share this.

use std::sync::Arc;
use std::time::Duration;

use xxhash_rust::xxh3::Xxh3Default;

use crate::clock::Tick;
use crate::config::Policy;
use crate::entry::stale_window;
use crate::instance::Instance;
use crate::link::{Budget, Link, Unanswered};
use crate::local::LocalCache;
use crate::stamp::{Known, Stamp};
use crate::stats::Count;
use crate::store::{Group, Key, StampValue, StoreError, Target};

/// A stamp is asked to outlive the entries that record it by this much, which covers their loads.
const STAMP_MARGIN: Duration = Duration::from_secs(60);

/// L2 cannot be used for the rest of this call. The cause has been counted.
pub(crate) struct NoL2;

/// L2, as one cache may use it.
#[derive(Clone, Copy)]
pub(crate) struct L2<'a> {
    pub(crate) link: &'a Link,
    pub(crate) instance: &'a Instance,
    pub(crate) cache: &'a LocalCache,
    pub(crate) policy: &'a Policy,
}

/// The stamps that an entry records, in the order of its [`Stamps`](crate::stamp::Stamps).
#[derive(Clone)]
pub(crate) struct Basis {
    pub(crate) values: Vec<StampValue>,
    /// They reflect every write before this.
    pub(crate) as_of: Tick,
}

impl Basis {
    /// The same for any two loads that began under the same stamps and `version`.
    pub(crate) fn digest(&self, version: u32) -> u64 {
        let mut hasher = Xxh3Default::new();
        hasher.update(&version.to_be_bytes());
        for stamp in &self.values {
            hasher.update(&stamp.id.to_be_bytes());
            hasher.update(&stamp.revision.to_be_bytes());
        }
        hasher.digest()
    }
}

impl<'a> L2<'a> {
    pub(crate) fn of(
        instance: &'a Instance,
        cache: &'a LocalCache,
        policy: &'a Policy,
    ) -> Option<Self> {
        let link = instance.link.as_ref().filter(|_| policy.l2)?;
        Some(Self {
            link,
            instance,
            cache,
            policy,
        })
    }

    /// The store may still hold what this instance has invalidated. That must not be read back.
    pub(crate) fn avoid_backlog(
        self,
        key: Option<&Key>,
        stamps: &[Arc<Stamp>],
    ) -> Result<(), NoL2> {
        let groups = stamps.iter().map(|it| Target::Group(it.group().clone()));
        let key = key.into_iter().cloned().map(Target::Key);
        if self.link.backlog.covers(groups.chain(key)) {
            return Err(NoL2);
        }
        Ok(())
    }

    pub(crate) async fn ask<T>(
        self,
        budget: &mut Budget,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, NoL2> {
        self.link.ask(budget, operation).await.map_err(|why| {
            if !matches!(why, Unanswered::Skipped) {
                self.cache.counters.add(Count::StoreError);
            }
            NoL2
        })
    }

    /// The values of `stamps`, reflecting every write before `floor`. It asks the store only if
    /// this instance does not know them that well, or if they would expire before a new entry.
    pub(crate) async fn basis(
        self,
        stamps: &[Arc<Stamp>],
        floor: Tick,
    ) -> Result<Basis, StoreError> {
        // Read before the stamps are: whatever it vouches for has then been applied to them.
        let confirmed = self.link.confirmed();
        let now = self.instance.clock.now().moment;
        let needed = self.policy.l2_ttl + stale_window(self.policy, false) + STAMP_MARGIN;
        let usable = |stamp: &Arc<Stamp>| {
            let known = stamp.known().filter(|_| stamp.superseded().is_none())?;
            let as_of = known.asked.max(confirmed);
            (as_of >= floor && known.lasts_until >= now + needed).then_some((known.value, as_of))
        };
        if let Some(known) = stamps.iter().map(usable).collect::<Option<Vec<_>>>() {
            return Ok(Basis {
                values: known.iter().map(|it| it.0).collect(),
                as_of: known.iter().map(|it| it.1).min().unwrap_or(Tick::MAX),
            });
        }

        let asked = self.instance.clock.event();
        let groups: Vec<Group> = stamps.iter().map(|it| it.group().clone()).collect();
        let values = self.link.session.stamps(&groups, 2 * needed).await?;
        for (stamp, &value) in stamps.iter().zip(&values) {
            stamp.learn(Known {
                value,
                asked,
                lasts_until: now + 2 * needed,
            });
        }
        Ok(Basis {
            values,
            as_of: asked,
        })
    }
}
