//! One cache's L1: its entries and its flights, kept in step under one lock per key.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::entries::Entries;
use super::flight::{Flight, FlightResult, NextStep, Role, StaleEntry};
use super::flights::Flights;
use crate::config::Policy;
use crate::entry::{Entry, Refusal, SharedEntry, Stamps};
use crate::runtime::{Clock, MonoTime, OwnLine, PollWatchdog, TtlTime};
use crate::store::{Handover, Key};
use crate::telemetry::{Counters, Level};

const SHARDS: usize = 16;

/// How many entries [`L1::remove_expired`] looks at before it lets other tasks run.
const SCAN_STEP: u32 = 256;

pub(crate) struct L1 {
    pub(crate) entries: Entries,
    /// A shard's lock also guards every change to the entries of its keys, which makes the check
    /// for poison and the insert one step.
    shards: Box<[OwnLine<Mutex<Flights>>]>,
}

impl L1 {
    pub(crate) fn new(
        prefix: &str,
        policy: &Policy,
        clock: &Clock,
        counters: &Arc<Counters>,
    ) -> Self {
        Self {
            entries: Entries::new(prefix, policy, clock, counters),
            shards: (0..SHARDS).map(|_| OwnLine::default()).collect(),
        }
    }

    /// Follows the key's flight. If there is none, or if that began before `not_before`, the caller leads a
    /// new one.
    pub(crate) fn join<'a>(
        &'a self,
        key: &'a Key,
        (stamps, watchdog): (&Stamps, &Arc<PollWatchdog>),
        not_before: MonoTime,
        now: MonoTime,
    ) -> FlightGuard<'a> {
        let mut flights = self.shard(key);
        if let Some(flight) = flights
            .get(key)
            .filter(|it| it.began >= not_before && !it.is_superseded())
        {
            flight.join();
            return FlightGuard::new(self, key, Arc::clone(flight), Role::Follower);
        }
        let flight = Flight::new(now, stamps.clone(), watchdog);
        flights.insert(key, Arc::clone(&flight));
        FlightGuard::new(self, key, flight, Role::Leader)
    }

    /// Whether a load of `key` has given its caller a value that is yet to be stored.
    pub(crate) fn is_storing(&self, key: &Key) -> bool {
        let flights = self.shard(key);
        flights.get(key).is_some_and(|it| it.has_released_caller())
    }

    /// Leads a flight that nobody can join, and that cannot fill L1.
    pub(crate) fn lead_alone<'a>(
        &'a self,
        key: &'a Key,
        leader: &Arc<PollWatchdog>,
        now: MonoTime,
    ) -> FlightGuard<'a> {
        FlightGuard::new(
            self,
            key,
            Flight::new(now, Stamps::new(), leader),
            Role::Leader,
        )
    }

    /// Poisons the key's flight, and drops its entry.
    pub(crate) fn evict(&self, key: &Key) {
        let _flights = self.poison(key);
        self.entries.remove(key);
    }

    /// Poisons the key's flight, and makes its entry stale.
    pub(crate) fn purge(&self, key: &Key, now: TtlTime) {
        let _flights = self.poison(key);
        self.entries.purge(key, now);
    }

    /// Drops the key's entry if it `is_outdated`. That is no invalidation, so a flight goes on.
    pub(crate) fn forget_if(&self, key: &Key, is_outdated: impl FnOnce(&Entry) -> bool) {
        let _flights = self.shard(key);
        if self
            .entries
            .peek(key.as_str())
            .is_some_and(|it| is_outdated(&it))
        {
            self.entries.remove(key);
        }
    }

    /// Stores a put's entry. No evict comes between asking `crossed` and the insert.
    pub(crate) fn put_unless(&self, key: &Key, entry: SharedEntry, crossed: impl FnOnce() -> bool) {
        let _flights = self.shard(key);
        if !crossed() && !entry.is_superseded() {
            self.entries.insert(key, entry);
        }
    }

    /// Frees the entries that can no longer be served, and says how many it looked at. moka could
    /// expire them too, but with a timer for each, and by a clock of its own. `on_evicted` hears of
    /// those that a tag or a dependency has ended.
    pub(crate) async fn remove_expired(&self, now: TtlTime, on_evicted: impl Fn(&Key)) -> u32 {
        let mut seen = 0_u32;
        for entry in self.entries.iter() {
            if entry.lifetime.is_over_in_l1(now) || entry.is_evicted() {
                let key = entry.key();
                let _flights = self.shard(&key);
                let current = self.entries.peek(key.as_str());
                if current.is_some_and(|current| SharedEntry::ptr_eq(&current, &entry)) {
                    if entry.is_evicted() {
                        on_evicted(&key);
                    }
                    self.entries.remove(&key);
                }
            }
            seen = seen.wrapping_add(1);
            if seen.is_multiple_of(SCAN_STEP) {
                tokio::task::yield_now().await;
            }
        }
        seen
    }

    /// Tells the leaders of `key` that another instance's load has ended.
    pub(crate) fn claim_ended(&self, key: &Key, handover: Option<&Handover>) {
        self.shard(key)
            .all(key)
            .for_each(|flight| flight.note_claim_ended(handover));
    }

    fn poison(&self, key: &Key) -> MutexGuard<'_, Flights> {
        let mut flights = self.shard(key);
        flights.poison(key);
        flights
    }

    fn shard(&self, key: &Key) -> MutexGuard<'_, Flights> {
        self.shards[(self.entries.hash(key.as_str()) >> 32) as usize % SHARDS].lock()
    }
}

/// One caller's membership of a flight. Dropping a leader's lets a follower lead.
pub(crate) struct FlightGuard<'a> {
    l1: &'a L1,
    key: &'a Key,
    flight: Arc<Flight>,
    role: Role,
}

impl<'a> FlightGuard<'a> {
    fn new(l1: &'a L1, key: &'a Key, flight: Arc<Flight>, role: Role) -> Self {
        Self {
            l1,
            key,
            flight,
            role,
        }
    }

    pub(crate) fn leads(&self) -> bool {
        self.role == Role::Leader
    }

    pub(crate) fn shared(&self) -> &Arc<Flight> {
        &self.flight
    }

    /// For a follower: what to do next.
    pub(crate) fn next_step(
        &mut self,
        watchdog: &Arc<PollWatchdog>,
        overdue: bool,
        now: MonoTime,
    ) -> NextStep {
        let step = self.flight.next_step(watchdog, overdue, now);
        if matches!(step, NextStep::Lead) {
            self.role = Role::Leader;
        }
        step
    }

    /// For a leader whose load has failed.
    pub(crate) fn fail(&mut self) {
        self.role = Role::FailedLeader;
    }

    /// Ends the flight with a result for its followers. If `fill_l1`, the result also enters L1,
    /// unless an invalidation has crossed the flight. Says whether none has.
    pub(crate) fn finish(&mut self, result: FlightResult, fill_l1: bool) -> bool {
        let mut flights = self.l1.shard(self.key);
        let clean = flights.remove(self.key, &self.flight)
            && result.refusal != Some(Refusal::Overtaken)
            && !result.entry.is_superseded();
        if clean && fill_l1 {
            self.l1.entries.insert(self.key, result.entry.clone());
        }
        drop(flights);
        self.flight.finish(result);
        self.role = Role::Finished;
        clean
    }

    /// The entry that the flight is to replace. A poisoned flight has none: it may be evicted.
    pub(crate) fn stale_entry(&self) -> Option<StaleEntry> {
        let stale_entry = self.flight.stale_entry()?;
        self.l1
            .shard(self.key)
            .is_listed(self.key, &self.flight)
            .then_some(stale_entry)
    }

    /// Replaces the stale entry, in L1 too, by what L2 has in its place.
    pub(crate) fn replace_stale_entry(&self, in_l2: Option<SharedEntry>, fill_l1: bool) {
        if in_l2.is_none() && self.flight.stale_entry().is_none() {
            return;
        }
        let flights = self.l1.shard(self.key);
        if flights.is_listed(self.key, &self.flight) {
            match in_l2.clone().filter(|_| fill_l1) {
                Some(entry) => self.l1.entries.insert(self.key, entry),
                None => self.l1.entries.remove(self.key),
            }
            self.flight
                .set_stale_entry(in_l2.map(|entry| (entry, Level::L2)));
        }
    }
}

impl Drop for FlightGuard<'_> {
    fn drop(&mut self) {
        // The flight has left the table, and its followers take the result.
        if self.role == Role::Finished {
            return;
        }
        let mut flights = self.l1.shard(self.key);
        if self.flight.leave(self.role) {
            flights.remove(self.key, &self.flight);
        }
    }
}
