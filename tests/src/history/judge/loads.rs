//! One load per key.
//!
//! A load is *needless* if an earlier one of its cell is still running, or has left a value that
//! is still fresh. That is excused by a write to the row, a failed load, a wait of `max_wait` or
//! a fault, at any time since the earlier of the two calls began. An outage excuses only loads on
//! different instances, and so does a cache without L2. A cut-off instance may load anew after
//! `degraded_ttl`, since an older load could have missed a write.

use std::collections::BTreeMap;
use std::iter::successors;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::scene::Scene;
use super::{Promise, Rule, Verdict};
use crate::history::aftermath::{FIRST_REPEAT, LAST_REPEAT};
use crate::history::{Cache, Call, Cell, Event, Instance, Op, Outcome, Reader, Row, Setup};

#[derive(Debug, Default)]
pub(super) struct Loads {
    /// Each instance's latest load of each cell, unless it came to nothing.
    latest: BTreeMap<(Cell, Instance), Load>,
    /// When each running load will time out, which is a failure that no event tells.
    timeouts: BTreeMap<(Call, Cell), Duration>,
    /// Until when a write or a failure may have had an effect on the row.
    disturbed: BTreeMap<Row, Duration>,
    /// Until when an instance may have had a hold queued. A later write merges with it, and takes it along.
    holding: BTreeMap<(Row, Instance), Duration>,
    /// From when to when a failed write is yet to evict a row again, by the instance that made it.
    repeats: Vec<(RangeInclusive<Duration>, Row, Instance)>,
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

impl Load {
    /// Whether it will give a value, or has left one, that needs no replacing yet.
    fn is_usable(&self, cell: Cell, scene: &Scene) -> bool {
        let (setup, options) = (&scene.setup, &scene.setup.options);
        let age = scene.now.saturating_sub(self.since);
        // No event tells an audit from a load.
        if options.audit.is_some() {
            return false;
        }
        // What is made of a stale value is not stored.
        if cell.cache == Cache::Can && options.serves_stale() {
            return false;
        }
        if self.running {
            return options.load_timeout.is_none_or(|limit| age < limit);
        }
        // What follows its nested read ends with that one's fill, which no event tells.
        if cell.cache == Cache::Can && options.follow_nested {
            return false;
        }
        age < setup.shortest_life() && options.early_refresh.is_none() && !options.two_versions
    }
}

impl Rule for Loads {
    fn see(&mut self, event: Event, scene: &Scene, verdict: &mut Verdict) {
        self.watch_timeouts(event, scene);
        self.watch_repeats(event, scene);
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
                if may_be_dropped(scene.calls[&call].op, cell, scene) {
                    self.latest.remove(&(cell, call.instance));
                } else {
                    self.latest.insert((cell, call.instance), load);
                }
            }
            Event::Loaded(call, cell) => {
                let load = self.latest.get_mut(&(cell, call.instance));
                if let Some(load) = load.filter(|load| load.call == call) {
                    load.running = false;
                    load.stored_by = scene.now + 2 * scene.allowance.message;
                }
            }
            Event::Ended(call, Outcome::Saw(_) | Outcome::Stale(_) | Outcome::Absent) => {
                if let Op::Read(_, cell) = scene.calls[&call].op
                    && self.sufficient(cell, call, scene).is_some()
                {
                    verdict.require(Promise::OneLoad, true, String::new);
                }
            }
            Event::LoadFailed(_, cell) => self.disturb(cell.row(), Duration::ZERO, scene),
            Event::Cancelling(call) => self.latest.retain(|_, load| load.call != call),
            Event::Closed(call) => {
                let (op, began) = (scene.calls[&call].op, scene.calls[&call].began);
                for row in scene.setup.all_rows().filter(|row| op.disturbs(*row)) {
                    let queued_with_hold = self.holding.get(&(row, call.instance)) >= Some(&began);
                    let holds = queued_with_hold
                        || matches!(op, Op::Write(writer, _) if writer.holds_off());
                    if holds {
                        self.holding.insert((row, call.instance), scene.now);
                    }
                    // An instance times a hold from when it hears of it, or on its idea of the store's clock.
                    let lasts = (Setup::HOLD + scene.allowance.message) * u32::from(holds);
                    self.disturb(row, lasts, scene);
                }
            }
            Event::Killed(dead) => self.latest.retain(|(_, instance), _| *instance != dead),
            _ => {}
        }
    }
}

impl Loads {
    fn watch_timeouts(&mut self, event: Event, scene: &Scene) {
        self.timeouts.retain(|(_, cell), &mut at| {
            if at <= scene.now {
                let until = self.disturbed.entry(cell.row()).or_default();
                *until = at.max(*until);
            }
            at > scene.now
        });
        match (event, scene.setup.options.load_timeout) {
            (Event::Loading(call, cell), Some(limit)) => {
                self.timeouts.insert((call, cell), scene.now + limit);
            }
            (Event::Loaded(call, cell) | Event::LoadFailed(call, cell), _) => {
                self.timeouts.remove(&(call, cell));
            }
            _ => {}
        }
    }

    fn watch_repeats(&mut self, event: Event, scene: &Scene) {
        if let Event::Uncertain(call, longest, shortest) = event {
            let op = scene.calls[&call].op;
            let delays = successors(Some(FIRST_REPEAT), |&it| (it < LAST_REPEAT).then(|| 2 * it));
            for delay in delays {
                let earliest = (scene.now + delay).saturating_sub(longest);
                let latest = (scene.now + delay * 17 / 16).saturating_sub(shortest);
                let rows = scene.setup.all_rows().filter(|row| op.disturbs(*row));
                self.repeats
                    .extend(rows.map(|row| (earliest..=latest, row, call.instance)));
            }
        }
        let has_begun = |it: &mut (RangeInclusive<_>, _, _)| *it.0.start() <= scene.now;
        for (span, row, instance) in self.repeats.extract_if(.., has_begun) {
            let holds = self.holding.contains_key(&(row, instance));
            let lasts = (Setup::HOLD + scene.allowance.message) * u32::from(holds);
            let until = self.disturbed.entry(row).or_default();
            *until = (*span.end() + lasts + 2 * scene.allowance.message).max(*until);
        }
    }

    fn disturb(&mut self, row: Row, lasts: Duration, scene: &Scene) {
        let until = self.disturbed.entry(row).or_default();
        *until = (scene.now + lasts + scene.allowance.message).max(*until);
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

        let usable = first.is_usable(cell, scene);
        let patient = scene.now < began + setup.max_wait;
        let undisturbed = self.disturbed.get(&row).is_none_or(|until| *until < since)
            && !scene.calls.values().any(|open| open.op.disturbs(row));
        let shared = if scene.weather.is_calm_everywhere(since) {
            same_instance || (setup.flavour(cell.cache).has_l2() && !setup.options.two_versions)
        } else {
            same_instance
                && first.running
                && scene.now < since + setup.degraded_ttl
                && scene.weather.is_isolated(call.instance, since)
        };
        usable && patient && undisturbed && shared
    }
}

/// Whether the load of `cell` can be cancelled from inside its call, which no event tells: by
/// another batch of a warm-up that fails, or by a load around it that times out.
fn may_be_dropped(op: Op, cell: Cell, scene: &Scene) -> bool {
    let times_out = scene.setup.options.load_timeout.is_some();
    matches!(op, Op::Read(reader, asked) if reader == Reader::WarmUp || (asked != cell && times_out))
}

fn loads_of(cell: Cell) -> RangeInclusive<(Cell, Instance)> {
    (cell, Instance(0))..=(cell, Instance(u32::MAX))
}
