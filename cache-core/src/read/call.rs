//! A read that L1 could not answer at once.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use smallvec::SmallVec;

use super::Request;
use super::consult::{Consulted, Permit};
use super::fill::Turn;
use super::load::Load;
use super::reading::Reading;
use super::wait::Waited;
use crate::config::Policy;
use crate::context::{Context, ReadMode};
use crate::entry::{Entry, Freshness, Reader, Stamps};
use crate::instance::{CacheState, FlightGuard, Instance, draft, publish};
use crate::l1::{Author, FlightResult, L1, NextStep};
use crate::l2::{Budget, L2};
use crate::runtime::{MonoTime, PollWatchdog};
use crate::store::{Group, Invalidation, Key, StoreTime, Target};
use crate::telemetry::{Count, Level};
use crate::write::Transaction;

pub(crate) struct Call {
    pub(super) instance: Arc<Instance>,
    pub(super) cache: Arc<CacheState>,
    pub(super) policy: Arc<Policy>,
    pub(super) context: Context,
    /// The transaction that the call is in.
    pub(super) holder: Option<Arc<Transaction>>,
    pub(super) key: Key,
    /// The cache, then the reader's tags.
    groups: SmallVec<[Group; 2]>,
    pub(super) reader: Reader,
    pub(super) can_fail: bool,
    pub(super) began: MonoTime,
    /// The answer must reflect every write before this.
    pub(super) floor: MonoTime,
    /// When the entry that this call is to refresh early was written.
    pub(super) due: Option<StoreTime>,
    pub(super) watchdog: Arc<PollWatchdog>,
    pub(super) budget: Budget,
}

pub(crate) enum Resolved {
    Served(Arc<Entry>),
    /// The caller is to run its body.
    Load(Box<Load>),
}

/// Whether a call may wait for another's load. A batch that holds turns may not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    Wait,
    None,
}

pub(super) enum Found {
    Served(Arc<Entry>),
    Turn(Box<Turn>),
    /// Another's load is under way.
    Busy(Box<Call>),
}

/// An entry that will do for a call, and the tick up to which it is known to be current.
pub(super) struct Sighting {
    pub(super) landing: FlightResult,
    pub(super) freshness: Freshness,
    pub(super) as_of: MonoTime,
}

impl Sighting {
    pub(super) fn fresh(landing: FlightResult) -> Self {
        Self {
            as_of: landing.entry.as_of,
            freshness: Freshness::Fresh,
            landing,
        }
    }
}

impl Call {
    pub(super) fn new(
        request: &Request<'_>,
        reader: Reader,
        policy: Arc<Policy>,
        context: Context,
        holder: Option<Arc<Transaction>>,
        floor: Option<MonoTime>,
        due: Option<StoreTime>,
    ) -> Box<Self> {
        let instance = Arc::clone(request.manager.instance());
        let cache = Arc::clone(&request.binding.cache);
        let began = instance.clock.event_time();
        let key = Key::new(request.key.as_str());
        cache.key_lengths.note_read(&key);
        Box::new(Self {
            key,
            groups: draft::groups(&cache, request.tags).collect(),
            can_fail: request.can_fail,
            floor: floor.unwrap_or(began),
            watchdog: Arc::default(),
            budget: instance.budget(),
            instance,
            cache,
            policy,
            context,
            holder,
            reader,
            began,
            due,
        })
    }

    pub(crate) fn key(&self) -> &Key {
        &self.key
    }

    /// Finds the value, or else the turn to load it.
    pub(crate) fn resolve(self: Box<Self>) -> BoxFuture<'static, Resolved> {
        let watchdog = Arc::clone(&self.watchdog);
        Box::pin(async move { watchdog.watch(pin!(self.persist())).await })
    }

    async fn persist(mut self: Box<Self>) -> Resolved {
        self.prepare().await;
        loop {
            match self.find(Patience::Wait).await {
                Found::Served(entry) => return Resolved::Served(entry),
                Found::Turn(turn) => return Resolved::Load(Box::new(Load::new(turn, Vec::new()))),
                Found::Busy(call) => self = call,
            }
        }
    }

    pub(super) async fn find(self: Box<Self>, patience: Patience) -> Found {
        let found = self.search(patience).await;
        #[cfg(feature = "write-behind")]
        let found = found.or_pending().await;
        found
    }

    async fn search(mut self: Box<Self>, patience: Patience) -> Found {
        if self.holder.is_some() {
            return self.find_secluded().await;
        }
        loop {
            if let Some(hit) = self.in_l1().filter(|it| self.settles(it)) {
                return Found::Served(self.serve(hit));
            }
            let confirmed = self.instance.confirmed();
            let (mut seat, stamps) = self.board();
            match self.wait(&mut seat, confirmed, patience).await {
                Waited::Answer(answer) => return Found::Served(self.serve(answer)),
                Waited::Busy => return Found::Busy(self),
                Waited::NotForUs => continue,
                Waited::Turn => {}
            }
            // The last flight may have landed between the look at L1 and the boarding.
            match self.in_l1() {
                Some(hit) if self.settles(&hit) => {
                    seat.land(hit.landing.clone(), false);
                    return Found::Served(self.serve(hit));
                }
                Some(incumbent) => seat.offer(incumbent.landing),
                None => {}
            }
            return match self.consult(&seat, &stamps, patience).await {
                Consulted::Found(landing) => Found::Served(self.land(&seat, landing)),
                Consulted::Incumbent(incumbent) => Found::Served(self.serve(incumbent)),
                Consulted::Busy => Found::Busy(self),
                Consulted::Load(permit) => self.turn(seat, stamps, permit, confirmed),
            };
        }
    }

    /// Finds a fresh value if a level has one. It neither loads nor waits for a load.
    pub(crate) fn peek(mut self: Box<Self>) -> BoxFuture<'static, Option<Arc<Entry>>> {
        Box::pin(async move {
            if self.context.mode == ReadMode::Cached {
                self.prepare().await;
            }
            let watchdog = Arc::clone(&self.watchdog);
            let found = watchdog.watch(pin!(self.glance())).await;
            #[cfg(feature = "write-behind")]
            let found = self.or_pending(found).await;
            if found.is_none() {
                self.cache.counters.add(Count::Miss);
            }
            Some(self.serve(found?))
        })
    }

    /// A fresh value from either level.
    pub(super) async fn cached(&self) -> Option<Sighting> {
        if let Some(hit) = self.in_l1().filter(|it| it.freshness == Freshness::Fresh) {
            return Some(hit);
        }
        let (mut seat, stamps) = self.board();
        let leads = matches!(seat.cue(&self.watchdog, false, self.began), NextStep::Lead);
        let landing = self.look(&stamps).await?;
        if leads {
            seat.land(landing.clone(), self.policy.l1);
        }
        Some(Sighting::fresh(landing))
    }

    /// What comes once, before the first look.
    pub(super) async fn prepare(&mut self) {
        if self.context.mode == ReadMode::Refresh && self.holder.is_none() {
            let purge = vec![Invalidation::Purge(Target::Key(self.key.clone()))];
            publish::send(
                &self.instance,
                purge,
                Vec::new(),
                Author::Other,
                &mut self.budget,
            )
            .await;
        }
        // A nested call can use what this instance holds once it has heard all writes up to the outer
        // claim. If that fails, the floor sends it on to L2.
        let outer_floor = self
            .context
            .frames(self.instance.id)
            .next()
            .map(|it| it.floor);
        if let (Some(floor), Some(link)) = (outer_floor, &self.instance.link) {
            link.confirm(floor, &mut self.budget).await;
        }
    }

    pub(super) fn reading(&self) -> Reading<'_> {
        Reading {
            instance: &self.instance,
            cache: &self.cache,
            policy: &self.policy,
            context: &self.context,
            key: self.key.as_str(),
            reader: self.reader,
        }
    }

    pub(super) fn l2(&self) -> Option<L2<'_>> {
        L2::of(&self.instance, &self.cache, &self.policy)
    }

    pub(super) fn tags(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().filter_map(|group| match group {
            Group::Tag(tag) => Some(&**tag),
            Group::Cache(_) => None,
        })
    }

    /// Whether the call need look no further.
    pub(super) fn settles(&self, sighting: &Sighting) -> bool {
        sighting.freshness == Freshness::Fresh
            && self.due != Some(sighting.landing.entry.life.times.written)
    }

    pub(super) fn serve(
        &self,
        Sighting {
            landing,
            freshness,
            as_of,
        }: Sighting,
    ) -> Arc<Entry> {
        let now = self.instance.clock.ttl_time();
        self.reading()
            .served(&landing.entry, landing.level, freshness, as_of, now);
        landing.entry
    }

    fn in_l1(&self) -> Option<Sighting> {
        let now = self.instance.clock.ttl_time();
        let reading = self.reading();
        let (entry, freshness, as_of) = reading.in_l1(L1::peek, self.tags(), self.floor, now)?;
        let landing = FlightResult {
            refused: false,
            level: Level::L1,
            began: entry.as_of,
            entry,
        };
        Some(Sighting {
            landing,
            freshness,
            as_of,
        })
    }

    pub(super) fn watch(&self) -> Stamps {
        self.instance
            .local
            .stamps
            .watch(self.groups.iter().cloned())
    }

    /// Watches the stamps and joins the flight. From here on, an invalidation reaches this call.
    fn board(&self) -> (FlightGuard, Stamps) {
        let now = self.instance.clock.event_time();
        let recent = now.within(self.policy.degraded_ttl);
        let not_before = if self.instance.confirmed() < recent {
            recent
        } else {
            MonoTime::default()
        };
        self.instance.local.between_writes(|| {
            let stamps = self.watch();
            (
                self.cache.board(&self.key, &stamps, not_before, now),
                stamps,
            )
        })
    }

    fn land(&self, seat: &FlightGuard, landing: FlightResult) -> Arc<Entry> {
        seat.land(landing.clone(), self.policy.l1);
        self.serve(Sighting::fresh(landing))
    }

    pub(super) fn turn(
        self: Box<Self>,
        seat: FlightGuard,
        stamps: Stamps,
        permit: Permit,
        confirmed: MonoTime,
    ) -> Found {
        Found::Turn(Box::new(Turn {
            call: self,
            stamps,
            permit,
            confirmed,
            seat,
        }))
    }
}
