//! One load per key.
//!
//! A load is *needless* if an earlier one of its cell is still running, or has left a value that
//! is still fresh. That is excused by a write to the row, a failed load, a wait of `max_wait` or
//! a fault, at any time since the earlier of the two calls began. An outage excuses only loads on
//! different instances, and so does a cache without L2. A cut-off instance may load anew after
//! `degraded_ttl`, since an older load could have missed a write.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::scene::Scene;
use super::{Promise, Rule, Verdict};
use crate::history::{Call, Cell, Event, Instance, Op, Outcome, Row, Setup};

#[derive(Debug, Default)]
pub(super) struct Loads {
    /// Each instance's latest load of each cell, unless it came to nothing.
    latest: BTreeMap<(Cell, Instance), Load>,
    /// Until when a write or a failure may have had an effect on the row.
    disturbed: BTreeMap<Row, Duration>,
}

#[derive(Clone, Copy, Debug)]
struct Load {
    call: Call,
    /// When the call began.
    since: Duration,
    running: bool,
    /// When its fill has reached the store, if the weather is calm.
    stored_by: Duration,
}

impl Rule for Loads {
    fn see(&mut self, event: Event, scene: &Scene, verdict: &mut Verdict) {
        match event {
            Event::Loading(call, cell) => {
                let load = Load {
                    call,
                    since: scene.calls[&call].began,
                    running: true,
                    stored_by: Duration::ZERO,
                };
                if let Some(first) = self.sufficient(cell, call, scene) {
                    verdict.require(Promise::OneLoad, false, || {
                        format!("{call:?} loads {cell:?}, which {first:?} is loading or has loaded")
                    });
                }
                // It may have taken the claim of another, which then shares its excuses.
                for (_, other) in self.latest.range_mut(loads_of(cell)) {
                    if other.running || other.stored_by >= scene.now {
                        other.since = other.since.min(load.since);
                    }
                }
                self.latest.insert((cell, call.instance), load);
            }
            Event::Loaded(call, cell) => {
                let load = self.latest.get_mut(&(cell, call.instance));
                if let Some(load) = load.filter(|load| load.call == call) {
                    load.running = false;
                    load.stored_by = scene.now + 2 * scene.allowance.message;
                }
            }
            Event::Ended(call, Outcome::Saw(_) | Outcome::Absent) => {
                if let Op::Read(_, cell) = scene.calls[&call].op
                    && self.sufficient(cell, call, scene).is_some()
                {
                    verdict.require(Promise::OneLoad, true, String::new);
                }
            }
            Event::LoadFailed(_, cell) => self.disturb(cell.row(), scene),
            Event::Cancelling(call) => self.latest.retain(|_, load| load.call != call),
            Event::Closed(call) => {
                for row in scene.rows_of(scene.calls[&call].op) {
                    self.disturb(row, scene);
                }
            }
            Event::Killed(dead) => self.latest.retain(|(_, instance), _| *instance != dead),
            _ => {}
        }
    }
}

impl Loads {
    fn disturb(&mut self, row: Row, scene: &Scene) {
        self.disturbed
            .insert(row, scene.now + scene.allowance.message);
    }

    /// Another call whose load leaves `call` no reason for one of its own.
    fn sufficient(&self, cell: Cell, call: Call, scene: &Scene) -> Option<Call> {
        self.latest
            .range(loads_of(cell))
            .map(|(_, load)| *load)
            .find(|load| load.call != call && self.forbids(cell, *load, call, scene))
            .map(|load| load.call)
    }

    /// Whether `first` makes a load by `call` needless, with nothing to excuse it.
    fn forbids(&self, cell: Cell, first: Load, call: Call, scene: &Scene) -> bool {
        let (setup, row) = (&scene.setup, cell.row());
        let began = scene.calls[&call].began;
        let since = began.min(first.since);
        let same_instance = first.call.instance == call.instance;

        let fresh_for = setup.l1_ttl.min(setup.l2_ttl).mul_f64(1.0 - Setup::JITTER);
        let usable = first.running || scene.now < first.since + fresh_for;
        let patient = scene.now < began + setup.max_wait;
        let undisturbed = self.disturbed.get(&row).is_none_or(|until| *until < since)
            && !scene.calls.values().any(|open| open.op.writes(row));
        let shared = if scene.weather.is_calm_everywhere(since) {
            same_instance || setup.flavour(cell.cache).has_l2()
        } else {
            same_instance
                && first.running
                && scene.now < since + setup.degraded_ttl
                && scene.weather.is_isolated(call.instance, since)
        };
        usable && patient && undisturbed && shared
    }
}

fn loads_of(cell: Cell) -> RangeInclusive<(Cell, Instance)> {
    (cell, Instance(0))..=(cell, Instance(u32::MAX))
}
