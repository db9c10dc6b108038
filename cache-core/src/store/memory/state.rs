//! Everything that the store holds, and the view that one operation has of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::fleet::{Epoch, Fleet};
use super::slot::Slot;
use super::stamp::Stamp;
use super::table::Table;
use crate::runtime::{Clock, Now};
use crate::store::name::{Group, Key};
use crate::store::slot::Record;
use crate::store::stamp::StampValue;
use crate::store::time::StoreTime;
use crate::store::write::{Invalidation, Target};

/// How many rows of each table a heartbeat checks, so that an idle store empties too.
const IDLE_SWEEP: usize = 256;

pub(super) type Namespace = Option<Arc<str>>;

pub(super) struct State {
    /// With the time of day at which it shows zero. Sequences of pending writes come from that, and
    /// must rise across restarts of the process.
    clock: Option<(Clock, StoreTime)>,
    slots: Table<(Namespace, Key), Slot>,
    /// Apart from the slots, whose churn would otherwise push out a stamp and void a whole cache.
    stamps: Table<(Namespace, Group), Stamp>,
    fleets: BTreeMap<Namespace, Fleet>,
    /// Numbers stamps and epochs. It survives a flush.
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
            last_id: 0,
        }
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.slots.bytes() + self.stamps.bytes()
    }

    pub(super) fn flush(&mut self) {
        self.slots.clear();
        self.stamps.clear();
        for fleet in self.fleets.values_mut() {
            (fleet.epoch, fleet.was_flushed) = (None, true);
            #[cfg(feature = "write-behind")]
            fleet.pending.clear();
        }
    }

    /// Begins an operation. The first `clock` that is offered becomes the store's.
    pub(super) fn enter<'a>(&'a mut self, namespace: &'a Namespace, clock: &Clock) -> Scope<'a> {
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
    let today = StoreTime::here().as_nanos();
    StoreTime::from_nanos(today.saturating_sub(clock.ttl_time().0))
}

/// One namespace at one instant.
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
            Epoch::new(*self.last_id, self.now.mono)
        })
    }

    pub(super) fn sweep(&mut self) {
        self.slots.sweep(IDLE_SWEEP, self.now);
        self.stamps.sweep(IDLE_SWEEP, self.now);
    }

    pub(super) fn fits(&self, key: &Key, record: &Record) -> bool {
        self.slots.fits(key.as_str().len() + record.bytes.len())
    }

    pub(super) fn slot<R>(&mut self, key: &Key, change: impl FnOnce(&mut Slot) -> R) -> R {
        let name = (self.namespace.clone(), key.clone());
        self.slots
            .update(name, key.as_str().len(), self.now, |slot| {
                change(slot.get_or_insert_default())
            })
    }

    pub(super) fn keep_stamp(&mut self, group: &Group, ttl: Duration) -> StampValue {
        *self.last_id += 1;
        let (unused_id, now) = (*self.last_id, self.now);
        self.stamp(group, |stamp| stamp.keep(unused_id, ttl, now))
    }

    pub(super) fn invalidate(&mut self, invalidation: &Invalidation) {
        use Invalidation::{Evict, HoldOff, Purge};

        let (now, time) = (self.now.ttl, self.time());
        match (invalidation.target(), invalidation) {
            (Target::Key(key), Evict(_)) => self.slot(key, Slot::evict),
            (Target::Key(key), Purge(_)) => self.slot(key, |slot| slot.purge(time)),
            (Target::Key(key), &HoldOff(_, span)) => self.slot(key, |it| it.hold_off(now + span)),
            (Target::Group(group), Evict(_)) => self.stamp(group, Stamp::evict),
            (Target::Group(group), Purge(_)) => self.stamp(group, |stamp| stamp.purge(time)),
            (Target::Group(group), &HoldOff(_, span)) => {
                self.stamp(group, |stamp| stamp.hold_off((now + span, time + span)));
            }
            (Target::Namespace, _) => {
                let own = |(namespace, _): &(Namespace, Group)| namespace == self.namespace;
                for (_, group) in self.stamps.names(own) {
                    self.stamp(&group, Stamp::evict);
                }
            }
        }
    }

    fn stamp<R>(&mut self, group: &Group, change: impl FnOnce(&mut Stamp) -> R) -> R {
        let (Group::Cache(text) | Group::Tag(text)) = group;
        let name = (self.namespace.clone(), group.clone());
        self.stamps.update(name, text.len(), self.now, |stamp| {
            change(stamp.get_or_insert_default())
        })
    }
}
