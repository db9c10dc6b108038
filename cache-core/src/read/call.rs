//! A read that L1 could not answer at once.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::consult::Consulted;
use super::wait::Waited;
use super::{Load, Request};
use crate::attention::Attention;
use crate::clock::{Moment, Tick};
use crate::config::Policy;
use crate::draft;
use crate::entry::{Entry, Reader};
use crate::instance::Instance;
use crate::l2::L2;
use crate::link::Budget;
use crate::local::{Cue, Landing, LocalCache, Seat, Source};
use crate::nest::Frame;
use crate::stamp::{Stamps, any_void};
use crate::stats::Count;
use crate::store::{Group, Key};

pub(crate) struct Call {
    pub(super) instance: Arc<Instance>,
    pub(super) cache: Arc<LocalCache>,
    pub(super) policy: Arc<Policy>,
    pub(super) key: Key,
    /// The cache, then the reader's tags.
    groups: Vec<Group>,
    pub(super) reader: Reader,
    pub(super) began: Tick,
    /// The answer must reflect every write before this.
    pub(super) floor: Tick,
    pub(super) outer: Option<Arc<Frame>>,
    pub(super) attention: Arc<Attention>,
}

pub(crate) enum Resolved {
    Served(Arc<Entry>),
    /// The caller is to run its body.
    Load(Box<Load>),
}

impl Call {
    pub(super) fn new(
        request: &Request<'_>,
        reader: Reader,
        policy: Arc<Policy>,
        floor: Option<Tick>,
        outer: Option<Arc<Frame>>,
    ) -> Box<Self> {
        let instance = Arc::clone(request.manager.instance());
        let cache = Arc::clone(&request.binding.cache);
        let began = instance.clock.event();
        Box::new(Self {
            key: Key::new(request.key.as_str()),
            groups: draft::groups(&cache, request.tags).collect(),
            floor: floor.unwrap_or(began),
            attention: Arc::default(),
            instance,
            cache,
            policy,
            reader,
            began,
            outer,
        })
    }

    /// Finds the value, or else the turn to load it.
    pub(crate) fn resolve(self: Box<Self>) -> BoxFuture<'static, Resolved> {
        let attention = Arc::clone(&self.attention);
        Box::pin(async move { attention.attend(pin!(self.find())).await })
    }

    async fn find(self: Box<Self>) -> Resolved {
        let mut budget = self.instance.budget();
        self.catch_up(&mut budget).await;
        loop {
            if let Some(landing) = self.try_l1() {
                return Resolved::Served(self.serve(landing));
            }
            let confirmed = self.instance.confirmed();
            let (mut seat, stamps) = self.board();
            match self.wait(&mut seat, confirmed).await {
                Waited::Answer(landing, as_of) => {
                    return Resolved::Served(self.serve((landing, as_of)));
                }
                Waited::NotForUs => continue,
                Waited::Turn => {}
            }
            // The last flight may have landed between the look at L1 and the boarding.
            if let Some(landing) = self.try_l1() {
                seat.land(landing.0.clone(), false);
                return Resolved::Served(self.serve(landing));
            }
            return match self.consult(&seat, &stamps, &mut budget).await {
                Consulted::Found(landing) => Resolved::Served(self.land(&seat, landing)),
                Consulted::Load(permit) => {
                    Resolved::Load(Load::new(*self, seat, stamps, permit, budget))
                }
            };
        }
    }

    /// Finds the value if a level has it. It neither loads nor waits for a load.
    pub(crate) fn peek(self: Box<Self>) -> BoxFuture<'static, Option<Arc<Entry>>> {
        Box::pin(async move {
            let mut budget = self.instance.budget();
            self.catch_up(&mut budget).await;
            if let Some(landing) = self.try_l1() {
                return Some(self.serve(landing));
            }
            let (mut seat, stamps) = self.board();
            let leads = matches!(seat.cue(&self.attention, false, self.began), Cue::Lead);
            let found = self
                .attention
                .attend(pin!(self.look(&stamps, &mut budget)))
                .await;
            match found {
                Some(landing) if leads => Some(self.land(&seat, landing)),
                Some(landing) => Some(self.serve((landing.clone(), landing.entry.as_of))),
                None => {
                    self.cache.counters.add(Count::Miss);
                    None
                }
            }
        })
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

    pub(super) fn is_overdue(&self, now: Tick) -> bool {
        now >= self.began + self.policy.max_wait
    }

    /// A nested call can use what this instance holds once it has heard all writes up to the outer
    /// claim. If that fails, the floor sends it on to L2.
    async fn catch_up(&self, budget: &mut Budget) {
        if let (Some(outer), Some(link)) = (&self.outer, &self.instance.link) {
            link.confirm(outer.floor, budget).await;
        }
    }

    fn try_l1(&self) -> Option<(Landing, Tick)> {
        let now = self.instance.clock.now().moment;
        let key = self.key.as_str();
        let (entry, as_of) = from_l1(
            &self.instance,
            &self.cache,
            &self.policy,
            key,
            self.floor,
            now,
        )?;
        self.reader.takes(&entry, self.tags()).then(|| {
            let (source, began) = (Source::L1, entry.as_of);
            (
                Landing {
                    entry,
                    source,
                    began,
                },
                as_of,
            )
        })
    }

    /// Watches the stamps and joins the flight. From here on, an invalidation reaches this call.
    fn board(&self) -> (Seat, Stamps) {
        let stamps = self
            .instance
            .local
            .stamps
            .watch(self.groups.iter().cloned());
        let now = self.instance.clock.event();
        let recent = now.within(self.policy.degraded_ttl);
        let not_before = if self.instance.confirmed() < recent {
            recent
        } else {
            Tick::default()
        };
        (
            self.cache.board(&self.key, &stamps, not_before, now),
            stamps,
        )
    }

    fn land(&self, seat: &Seat, landing: Landing) -> Arc<Entry> {
        seat.land(landing.clone(), self.policy.l1);
        let as_of = landing.entry.as_of;
        self.serve((landing, as_of))
    }

    fn serve(&self, (landing, as_of): (Landing, Tick)) -> Arc<Entry> {
        count_served(&self.cache, &landing.entry, landing.source);
        if let Some(outer) = &self.outer {
            outer.used(as_of);
        }
        landing.entry
    }
}

/// The key's entry if L1 may serve it, and the tick up to which it is known to be current.
#[inline]
pub(super) fn from_l1(
    instance: &Instance,
    cache: &LocalCache,
    policy: &Policy,
    key: &str,
    floor: Tick,
    now: Moment,
) -> Option<(Arc<Entry>, Tick)> {
    if !policy.l1 || policy.bypass {
        return None;
    }
    // Read before L1 is: whatever it vouches for has then been applied to the entry.
    let confirmed = instance.confirmed();
    let entry = cache.l1.get(key)?;
    let as_of = entry.as_of.max(confirmed);
    let servable =
        as_of >= floor && entry.life.is_fresh_in_l1(policy, now) && !any_void(&entry.stamps);
    servable.then_some((entry, as_of))
}

#[inline]
pub(super) fn count_served(cache: &LocalCache, entry: &Entry, source: Source) {
    match source {
        Source::L1 => cache.counters.add(Count::L1Hit),
        Source::L2 => cache.counters.add(Count::L2Hit),
        Source::Origin => {
            cache.counters.add(Count::Miss);
            return cache.counters.add(Count::Joined);
        }
    }
    if entry.is_negative() {
        cache.counters.add(Count::NegativeHit);
    }
}
