//! One cache on one instance: its L1 and its flights, kept in step under one lock per key.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

use super::key_lengths::KeyLengths;
use crate::config::Policy;
use crate::entry::{Entry, Stamps, any_superseded, key};
use crate::l1::{Filter, Flight, FlightResult, L1, NextStep, Role, RowVersions};
use crate::origin::Origin;
use crate::runtime::{Clock, MonoTime, PollWatchdog, TtlTime};
use crate::store::{Group, Key};
use crate::telemetry::Counters;

const SHARDS: u64 = 16;

/// How many entries [`CacheState::reclaim`] looks at before it lets other tasks run.
const RECLAIM_STEP: u32 = 256;

/// A flight that is not in here is *poisoned*: nobody new can find it, and it cannot enter L1.
type Flights = HashMap<Key, Arc<Flight>>;

pub(crate) struct CacheState {
    pub(crate) name: Arc<str>,
    /// What its keys start with.
    pub(crate) prefix: String,
    pub(crate) group: Group,
    pub(crate) counters: Arc<Counters>,
    pub(crate) l1: L1,
    pub(crate) origin: Origin,
    pub(crate) filter: Filter,
    pub(crate) row_versions: RowVersions,
    /// The one function that may leave its key implicit.
    pub(crate) implicit: OnceLock<&'static str>,
    pub(crate) key_lengths: KeyLengths,
    pub(crate) key_conflict: AtomicBool,
    pub(crate) unencodable_key: AtomicBool,
    pub(crate) unsheddable: AtomicBool,
    /// Whether a handle writes behind this cache, which call sites with other settings must heed too.
    #[cfg(feature = "write-behind")]
    pub(crate) has_lane: AtomicBool,
    /// A shard's lock also guards every change to L1 for its keys, which makes the check for poison
    /// and the insert one step.
    shards: Box<[Mutex<Flights>]>,
    hasher: foldhash::fast::RandomState,
}

impl CacheState {
    pub(crate) fn new(name: &str, policy: &Policy, clock: &Clock) -> Self {
        let escaped = key::escape(name);
        let counters = Arc::default();
        Self {
            name: name.into(),
            prefix: format!("{escaped}:"),
            group: Group::Cache(escaped),
            l1: L1::new(policy, clock, &counters),
            counters,
            row_versions: RowVersions::default(),
            origin: Origin::default(),
            filter: Filter::default(),
            implicit: OnceLock::new(),
            key_lengths: KeyLengths::default(),
            key_conflict: AtomicBool::new(false),
            unencodable_key: AtomicBool::new(false),
            unsheddable: AtomicBool::new(false),
            #[cfg(feature = "write-behind")]
            has_lane: AtomicBool::new(false),
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            hasher: foldhash::fast::RandomState::default(),
        }
    }

    /// Joins the key's flight. It starts one if there is none, or if that began before `not_before`.
    pub(crate) fn board(
        self: &Arc<Self>,
        key: &Key,
        stamps: &Stamps,
        not_before: MonoTime,
        now: MonoTime,
    ) -> FlightGuard {
        let mut flights = self.shard(key);
        let flight = match flights.get(key) {
            Some(flight) if flight.began >= not_before && !any_superseded(&flight.stamps) => {
                Arc::clone(flight)
            }
            _ => {
                let flight = Arc::new(Flight::new(now, stamps.clone()));
                flights.insert(key.clone(), Arc::clone(&flight));
                flight
            }
        };
        self.seat(key, flight)
    }

    /// The leader's seat in a flight that nobody can join, and that cannot enter L1.
    pub(crate) fn board_alone(
        self: &Arc<Self>,
        key: &Key,
        leader: &Arc<PollWatchdog>,
        now: MonoTime,
    ) -> FlightGuard {
        let mut seat = self.seat(key, Arc::new(Flight::new(now, Stamps::new())));
        seat.cue(leader, true, now);
        seat
    }

    fn seat(self: &Arc<Self>, key: &Key, flight: Arc<Flight>) -> FlightGuard {
        flight.board();
        FlightGuard {
            cache: Arc::clone(self),
            key: key.clone(),
            flight,
            role: Role::Waiter,
        }
    }

    /// Poisons the key's flight, and drops its entry.
    pub(super) fn evict(&self, key: &Key) {
        let _flights = self.poison(key);
        self.l1.remove(key);
    }

    /// Poisons the key's flight, and makes its entry stale.
    pub(super) fn purge(&self, key: &Key, now: TtlTime) {
        let _flights = self.poison(key);
        self.l1.purge(key, now);
    }

    /// Stores a put's entry. No evict comes between asking `crossed` and the insert.
    pub(crate) fn insert_unless(&self, entry: Arc<Entry>, crossed: impl FnOnce() -> bool) {
        let _flights = self.shard(&entry.key);
        if !crossed() && !any_superseded(&entry.stamps) {
            self.l1.insert(entry);
        }
    }

    /// Frees the entries that are spent, and says how many it looked at. moka could expire them
    /// too, but at a timer for each, and by a clock of its own.
    pub(crate) async fn reclaim(&self, now: TtlTime) -> u32 {
        let mut seen = 0_u32;
        for entry in self.l1.entries() {
            if entry.is_spent(now) {
                let _flights = self.shard(&entry.key);
                let kept = self.l1.peek(entry.key.as_str());
                if kept.is_some_and(|kept| Arc::ptr_eq(&kept, &entry)) {
                    self.l1.remove(&entry.key);
                }
            }
            seen = seen.wrapping_add(1);
            if seen.is_multiple_of(RECLAIM_STEP) {
                tokio::task::yield_now().await;
            }
        }
        seen
    }

    /// Another instance's claim on `key` has ended.
    pub(crate) fn settle(&self, key: &Key) {
        if let Some(flight) = self.shard(key).get(key) {
            flight.settled.notify_waiters();
        }
    }

    fn poison(&self, key: &Key) -> MutexGuard<'_, Flights> {
        let mut flights = self.shard(key);
        if let Some(flight) = flights.remove(key) {
            flight.settled.notify_waiters();
        }
        flights
    }

    fn shard(&self, key: &Key) -> MutexGuard<'_, Flights> {
        self.shards[(self.hasher.hash_one(key) % SHARDS) as usize].lock()
    }
}

/// One caller's place in a flight. Dropping it gives a leader's turn to a waiter.
pub(crate) struct FlightGuard {
    cache: Arc<CacheState>,
    key: Key,
    flight: Arc<Flight>,
    role: Role,
}

impl FlightGuard {
    pub(crate) fn flight(&self) -> &Arc<Flight> {
        &self.flight
    }

    /// For a waiter: what to do next.
    pub(crate) fn cue(
        &mut self,
        watchdog: &Arc<PollWatchdog>,
        overdue: bool,
        now: MonoTime,
    ) -> NextStep {
        let cue = self.flight.cue(watchdog, overdue, now);
        if matches!(cue, NextStep::Lead) {
            self.role = Role::Leader;
        }
        cue
    }

    pub(crate) fn fail(&mut self) {
        if self.role == Role::Leader {
            self.role = Role::FailedLeader;
        }
    }

    /// Ends the flight with an answer for its waiters. If `to_l1`, the answer also enters L1 unless
    /// the flight is poisoned; this says whether it was.
    pub(crate) fn land(&self, landing: FlightResult, to_l1: bool) -> Poisoned {
        let mut flights = self.cache.shard(&self.key);
        let clean = self.delist(&mut flights) && !any_superseded(&landing.entry.stamps);
        if clean && to_l1 {
            self.cache.l1.insert(Arc::clone(&landing.entry));
        }
        drop(flights);
        self.flight.land(landing);
        Poisoned(!clean)
    }

    /// The entry that the flight is to replace. After poison there is none: it may be evicted.
    pub(crate) fn incumbent(&self) -> Option<FlightResult> {
        let incumbent = self.flight.incumbent()?;
        self.is_listed(&self.cache.shard(&self.key))
            .then_some(incumbent)
    }

    /// Shows the flight's callers the entry that L1 has.
    pub(crate) fn offer(&self, incumbent: FlightResult) {
        self.flight.set_incumbent(Some(incumbent));
    }

    /// Replaces the incumbent, in L1 too, by what L2 has in its place.
    pub(crate) fn correct(&self, incumbent: Option<FlightResult>, to_l1: bool) {
        if incumbent.is_none() && self.flight.incumbent().is_none() {
            return;
        }
        let flights = self.cache.shard(&self.key);
        if self.is_listed(&flights) {
            match incumbent.as_ref().filter(|_| to_l1) {
                Some(it) => self.cache.l1.insert(Arc::clone(&it.entry)),
                None => self.cache.l1.remove(&self.key),
            }
            self.flight.set_incumbent(incumbent);
        }
    }

    fn is_listed(&self, flights: &Flights) -> bool {
        flights
            .get(&self.key)
            .is_some_and(|listed| Arc::ptr_eq(listed, &self.flight))
    }

    fn delist(&self, flights: &mut Flights) -> bool {
        self.is_listed(flights) && flights.remove(&self.key).is_some()
    }
}

pub(crate) struct Poisoned(pub(crate) bool);

impl Drop for FlightGuard {
    fn drop(&mut self) {
        let mut flights = self.cache.shard(&self.key);
        if self.flight.leave(self.role) {
            self.delist(&mut flights);
        }
    }
}
