//! L2 as one cache may use it. The read and the write path share this.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use xxhash_rust::xxh3::Xxh3Default;

use super::budget::Budget;
use super::client::Link;
use super::observe::Reply;
use crate::config::Policy;
use crate::entry::{Known, Stamp, stale_window};
use crate::instance::{CacheState, Instance};
use crate::runtime::MonoTime;
use crate::store::{Group, Key, StampValue, StoreError, StoreTime, Target};

/// A stamp is asked to outlive the entries that record it by this much, which covers their loads.
const STAMP_MARGIN: Duration = Duration::from_secs(60);

const STAMP_IDLE: Duration = Duration::from_secs(5);

/// L2 cannot be used for the rest of this call. The cause has been counted.
pub(crate) struct Unavailable;

/// L2, as one cache may use it.
#[derive(Clone, Copy)]
pub(crate) struct L2<'a> {
    pub(crate) link: &'a Link,
    pub(crate) instance: &'a Instance,
    pub(crate) cache: &'a CacheState,
    pub(crate) policy: &'a Policy,
}

/// The stamps that an entry records, in the order of its [`Stamps`](crate::stamp::Stamps).
#[derive(Clone)]
pub(crate) struct StampSnapshot {
    pub(crate) values: SmallVec<[StampValue; 2]>,
    /// They reflect every write before this.
    pub(crate) as_of: MonoTime,
}

impl Reply for StampSnapshot {}

impl StampSnapshot {
    /// Whether a hold on one of the groups was in force when a load `began`.
    pub(crate) fn is_held(&self, began: StoreTime) -> bool {
        self.values.iter().any(|stamp| began < stamp.held_until)
    }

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
        cache: &'a CacheState,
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
    ) -> Result<(), Unavailable> {
        let groups = stamps.iter().map(|it| Target::Group(it.group().clone()));
        let key = key.into_iter().cloned().map(Target::Key);
        if self.link.backlog.covers(groups.chain(key)) {
            return Err(Unavailable);
        }
        Ok(())
    }

    pub(crate) async fn ask<T: Reply>(
        self,
        name: &'static str,
        budget: &mut Budget,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Unavailable> {
        let caches = [self.cache];
        let operation = pin!(operation);
        let asked = self.link.ask_for(name, &caches, budget, operation);
        asked.await.map_err(|_| Unavailable)
    }

    /// The values of `stamps`, reflecting every write before `floor`.
    pub(crate) async fn basis(
        self,
        stamps: &[Arc<Stamp>],
        floor: MonoTime,
        budget: &mut Budget,
    ) -> Result<StampSnapshot, Unavailable> {
        match self.known_basis(stamps, floor) {
            Some(basis) => Ok(basis),
            None => Box::pin(self.ask("stamps", budget, self.fetch_basis(stamps))).await,
        }
    }

    /// `None` if this instance does not know the stamps that well, or if they would expire before a
    /// new entry.
    pub(crate) fn known_basis(
        self,
        stamps: &[Arc<Stamp>],
        floor: MonoTime,
    ) -> Option<StampSnapshot> {
        // Read before the stamps are: whatever it vouches for has then been applied to them.
        let confirmed = self.link.confirmed();
        let needed_until = self.instance.clock.ttl_time() + self.stamp_life();
        let mut basis = StampSnapshot {
            values: SmallVec::new(),
            as_of: MonoTime::MAX,
        };
        for stamp in stamps {
            let known = stamp.known().filter(|_| stamp.superseded().is_none())?;
            basis.as_of = basis.as_of.min(known.asked.max(confirmed));
            basis.values.push(known.value);
            if basis.as_of < floor || known.lasts_until < needed_until {
                return None;
            }
        }
        Some(basis)
    }

    /// Whether this instance has not asked for the cache's stamp lately. A store that evicts by use
    /// would drop an idle stamp first, and with it all the entries that are in use.
    pub(crate) fn is_stamp_idle(self, stamps: &[Arc<Stamp>]) -> bool {
        let recent = self.instance.clock.mono_time().within(STAMP_IDLE);
        let known = stamps.first().and_then(|stamp| stamp.known());
        known.is_some_and(|known| known.asked < recent)
    }

    pub(crate) async fn fetch_basis(
        self,
        stamps: &[Arc<Stamp>],
    ) -> Result<StampSnapshot, StoreError> {
        let ttl = 2 * self.stamp_life();
        let lasts_until = self.instance.clock.ttl_time() + ttl;
        let asked = self.instance.clock.event_time();
        let groups: Vec<Group> = stamps.iter().map(|it| it.group().clone()).collect();
        let values = self.link.session.stamps(&groups, ttl).await?;
        for (stamp, &value) in stamps.iter().zip(&values) {
            stamp.learn(Known {
                value,
                asked,
                lasts_until,
            });
        }
        Ok(StampSnapshot {
            values: values.into(),
            as_of: asked,
        })
    }

    fn stamp_life(self) -> Duration {
        self.policy.l2_ttl + stale_window(self.policy, false) + STAMP_MARGIN
    }
}
