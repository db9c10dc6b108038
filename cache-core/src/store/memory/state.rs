//! Everything that the store holds, and the view that one operation has of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::fleet::{Epoch, Fleet};
use super::slot::Slot;
use super::stamp::Stamp;
use super::table::Table;
use crate::runtime::{Clock, Now};
use crate::store::{Group, Invalidation, Key, Member, Record, StampValue, StoreTime, Target};

/// How many rows of each table a heartbeat checks, so that an idle store empties too.
const IDLE_SWEEP: usize = 256;

type Namespace = Option<Arc<str>>;

pub(super) struct State {
    /// The first instance's clock, and the time of day at which it showed zero.
    clock: Option<(Clock, StoreTime)>,
    slots: Table<(Namespace, Key), Slot>,
    /// In a table of their own, so that many new slots cannot evict a stamp and invalidate a cache.
    stamps: Table<(Namespace, Group), Stamp>,
    fleets: BTreeMap<Namespace, Fleet>,
    /// The last id given to a stamp or an epoch. A wipe keeps it, so that no id is used twice.
    last_id: u64,
}

impl State {
    pub(super) fn new(max_bytes: usize) -> Self {
        let stamp_bytes = max_bytes / 8;
        Self {
            clock: None,
            slots: Table::new(max_bytes - stamp_bytes),
            stamps: Table::new(stamp_bytes),
            fleets: BTreeMap::new(),
            // An epoch tells a fleet from those of other stores too.
            last_id: getrandom::u64().unwrap_or_default() >> 1,
        }
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.slots.bytes() + self.stamps.bytes()
    }

    pub(super) fn wipe(&mut self) {
        self.slots.clear();
        self.stamps.clear();
        for fleet in self.fleets.values_mut() {
            (fleet.epoch, fleet.was_wiped) = (None, true);
            #[cfg(feature = "write-behind")]
            fleet.pending.clear();
        }
    }

    /// Begins an operation. The clock of the first member to call this becomes the store's.
    pub(super) fn enter<'a>(&'a mut self, member: &'a Member) -> Scope<'a> {
        let (namespace, clock) = (&member.namespace, &member.clock);
        let (clock, started_at) = self
            .clock
            .get_or_insert_with(|| (clock.clone(), started_at(clock)));
        Scope {
            now: clock.now(),
            started_at: *started_at,
            fleet: self.fleets.entry(namespace.clone()).or_default(),
            namespace,
            slots: &mut self.slots,
            stamps: &mut self.stamps,
            last_id: &mut self.last_id,
        }
    }
}

fn started_at(clock: &Clock) -> StoreTime {
    let today = StoreTime::system_now().as_nanos();
    StoreTime::from_nanos(today.saturating_sub(clock.ttl_time().0))
}

/// What one operation works on: the state of its namespace, and the time at which it runs.
pub(super) struct Scope<'a> {
    pub(super) now: Now,
    started_at: StoreTime,
    pub(super) fleet: &'a mut Fleet,
    namespace: &'a Namespace,
    slots: &'a mut Table<(Namespace, Key), Slot>,
    stamps: &'a mut Table<(Namespace, Group), Stamp>,
    last_id: &'a mut u64,
}

impl Scope<'_> {
    pub(super) fn time(&self) -> StoreTime {
        self.started_at + Duration::from_nanos(self.now.ttl.0)
    }

    pub(super) fn epoch(&mut self) -> &mut Epoch {
        self.fleet.epoch.get_or_insert_with(|| {
            *self.last_id += 1;
            // Random, since a feed tells the fleets of two stores apart by their epochs.
            Epoch::new(getrandom::u64().unwrap_or(*self.last_id), self.now.mono)
        })
    }

    pub(super) fn sweep(&mut self) {
        self.slots.sweep(IDLE_SWEEP, self.now);
        self.stamps.sweep(IDLE_SWEEP, self.now);
    }

    pub(super) fn fits(&self, key: &Key, record: &Record) -> bool {
        self.slots.fits(key.as_str().len() + record.bytes.len())
    }

    pub(super) fn slot<R>(&mut self, key: &Key, change: impl FnOnce(&mut Slot, Now) -> R) -> R {
        let name = (self.namespace.clone(), key.clone());
        self.slots
            .update(name, key.as_str().len(), self.now, change)
    }

    pub(super) fn read_stamp(&mut self, group: &Group, ttl: Duration) -> StampValue {
        *self.last_id += 1;
        let id = *self.last_id;
        self.stamp(group, |stamp, now| stamp.read_or_create(id, ttl, now))
    }

    pub(super) fn invalidate(&mut self, invalidation: &Invalidation) {
        use Invalidation::{Evict, HoldOff, Purge};

        let time = self.time();
        match (invalidation.target(), invalidation) {
            (Target::Key(key), Evict(_)) => self.slot(key, |slot, _| slot.evict()),
            (Target::Key(key), Purge(_)) => self.slot(key, |slot, _| slot.purge(time)),
            (Target::Key(key), &HoldOff(_, span)) => {
                self.slot(key, |slot, now| slot.hold_off(now.ttl + span));
            }
            (Target::Group(group), Evict(_)) => self.stamp(group, |stamp, _| stamp.evict()),
            (Target::Group(group), Purge(_)) => self.stamp(group, |stamp, _| stamp.purge(time)),
            (Target::Group(group), &HoldOff(_, span)) => {
                self.stamp(group, |it, now| it.hold_off((now.ttl + span, time + span)));
            }
            (Target::Namespace, _) => {
                let own = self.stamps.names().filter(|it| it.0 == *self.namespace);
                for (_, group) in own.cloned().collect::<Vec<_>>() {
                    self.stamp(&group, |stamp, _| stamp.evict());
                }
            }
        }
    }

    fn stamp<R>(&mut self, group: &Group, change: impl FnOnce(&mut Stamp, Now) -> R) -> R {
        let (Group::Cache(text) | Group::Tag(text)) = group;
        let name = (self.namespace.clone(), group.clone());
        self.stamps.update(name, text.len(), self.now, change)
    }
}
