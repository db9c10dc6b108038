//! How old a value each read may return.
//!
//! Each promise gives a read a *floor* when it begins: the newest version whose invalidation the
//! read must respect. There is one exception. A plain `put` has no claim and the last arrival
//! wins, so its value counts as every version that was committed while it was on its way.
//!
//! The rule runs twice: on fresh answers, and on stale ones, which no soft purge binds.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::replica::Replica;
use super::scene::Scene;
use super::{Promise, Rule, Verdict};
use crate::history::{
    Call, Cell, Event, Fault, Instance, Op, Outcome, Reader, Row, Setup, Version,
};

/// A row's plain puts that are remembered. Forgetting one can only make the judge stricter.
const KEPT_PUTS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answers {
    Fresh,
    Stale,
}

#[derive(Debug)]
pub(super) struct Freshness {
    answers: Answers,
    replica: Replica,
    rows: BTreeMap<Row, Floors>,
    reads: BTreeMap<Call, Vec<(Promise, Version)>>,
}

#[derive(Debug, Default)]
struct Floors {
    /// Invalidated by each instance itself.
    own: BTreeMap<Instance, Version>,
    /// Reached L2.
    reached: Version,
    /// Reached L2 before its write returned.
    confirmed: Version,
    /// Reached L2 at least `degraded_ttl` ago.
    settled: Version,
    /// Reached L2 since then, oldest first.
    recent: VecDeque<Arrival>,
    plain_puts: VecDeque<PlainPut>,
}

#[derive(Debug)]
struct Arrival {
    version: Version,
    /// The message was sent between these two times.
    began: Duration,
    reached: Duration,
}

#[derive(Debug)]
struct PlainPut {
    call: Call,
    counts_as: Version,
    /// `None` while the call runs.
    lands_by: Option<Duration>,
}

impl Rule for Freshness {
    fn see(&mut self, event: Event, scene: &Scene, verdict: &mut Verdict) {
        self.replica.see(event, scene);
        match event {
            Event::Began(call, Op::Read(reader, cell), _) => {
                let floors = self.rows.entry(cell.row()).or_default();
                floors.settle(scene);
                let mut floors = floors.of_read(call.instance, cell, scene);
                // A nested load may be another caller's, which took its input from the cache.
                if reader == Reader::Refresh && cell.cache.chain().len() == 1 {
                    floors.push((Promise::Refreshed, scene.fetch(cell.row()).version));
                }
                self.reads.insert(call, floors);
            }
            Event::Ended(call, outcome) if self.reads.contains_key(&call) => {
                self.judge_read(call, outcome, scene, verdict);
            }
            Event::Committed { call, .. }
            | Event::Ended(call, _)
            | Event::Repeated(call)
            | Event::Delivered(call) => {
                let rows = scene.calls.get(&call).map(|open| scene.rows_of(open.op));
                for row in rows.into_iter().flatten() {
                    let floors = self.rows.entry(row).or_default();
                    floors.follow_puts(call, event, scene);
                    let soft = matches!(scene.calls[&call].op, Op::Write(it, _) if it.is_soft());
                    if !(soft && self.answers == Answers::Stale) {
                        floors.follow(call, event, scene);
                    }
                }
            }
            Event::Killed(instance) => {
                self.reads.retain(|call, _| call.instance != instance);
                for floors in self.rows.values_mut() {
                    floors.own.remove(&instance);
                    floors.end_puts(|call| call.instance == instance, given_up(scene));
                }
            }
            _ => {}
        }
    }
}

impl Freshness {
    pub(super) fn of(answers: Answers) -> Self {
        Self {
            answers,
            replica: Replica::default(),
            rows: BTreeMap::new(),
            reads: BTreeMap::new(),
        }
    }

    fn judge_read(&mut self, call: Call, outcome: Outcome, scene: &Scene, verdict: &mut Verdict) {
        let floors = self.reads.remove(&call).unwrap_or_default();
        let Op::Read(_, cell) = scene.calls[&call].op else {
            return;
        };
        let seen = match (self.answers, outcome) {
            (Answers::Fresh, Outcome::Saw(value)) | (Answers::Stale, Outcome::Stale(value)) => {
                if call.instance != Instance::WITNESS && self.replica.has_answered(call, value) {
                    return;
                }
                let mut puts = self.rows[&cell.row()].plain_puts.iter();
                let put = puts.find(|put| put.call == value.maker);
                let version = put
                    .map(|put| put.counts_as)
                    .or_else(|| scene.version_of(value));
                version.unwrap_or_default()
            }
            // A negative entry carries no version, so it gets the benefit of the doubt.
            (Answers::Fresh, Outcome::Absent) => {
                scene.row(cell.row()).last_deleted.unwrap_or_default()
            }
            _ => return,
        };
        // "An evicted value can show until an instance notices", or until the replay has arrived.
        let is_excused = match scene.weather.global_fault() {
            Some(Fault::Switchover) => true,
            Some(Fault::Failover) => {
                scene.setup.replays && !scene.setup.flavour(cell.cache).is_strict()
            }
            _ => false,
        };
        for (promise, floor) in floors.into_iter().filter(|_| !is_excused) {
            let broken = match self.answers {
                Answers::Fresh => promise,
                Answers::Stale => Promise::NeverEvicted,
            };
            verdict.require(broken, seen >= floor, || {
                format!("{call:?} had to see {floor:?} of {cell:?} or later, and got {outcome:?}")
            });
        }
    }
}

impl Floors {
    fn of_read(&self, reader: Instance, cell: Cell, scene: &Scene) -> Vec<(Promise, Version)> {
        let mut floors = Vec::new();
        if reader == Instance::WITNESS {
            floors.push((Promise::NoLateFill, self.reached));
        } else {
            floors.extend(self.own.get(&reader).map(|v| (Promise::ReadYourWrites, *v)));
            // A strict cache that loads from an eventual one is as stale as its origin.
            let strict = |cache: &_| scene.setup.flavour(*cache).is_strict();
            let inherits = scene.setup.options.follow_nested;
            let chain = cell.cache.chain();
            if chain.iter().all(strict) || (inherits && chain.last().is_some_and(strict)) {
                floors.push((Promise::Strict, self.confirmed));
            }
            floors.push((Promise::BoundedStaleness, self.settled));
            let heard = self.recent.iter().filter(|arrival| {
                arrival.reached + scene.allowance.message < scene.now
                    && scene.weather.is_calm(reader, arrival.began)
            });
            let heard = heard.map(|arrival| arrival.version).max();
            floors.extend(heard.map(|version| (Promise::PromptFollowing, version)));
        }
        floors.retain(|(_, floor)| *floor > Version::default());
        floors
    }

    fn follow_puts(&mut self, call: Call, event: Event, scene: &Scene) {
        let open = &scene.calls[&call];
        let Some(committed) = open.committed else {
            return;
        };
        match event {
            Event::Committed { .. } => self.commit(call, open.op, committed, scene.now),
            Event::Ended(_, Outcome::Abandoned) => self.end_puts(|c| c == call, given_up(scene)),
            Event::Ended(..) => self.end_puts(|c| c == call, scene.now),
            _ => {}
        }
    }

    /// Follows one step of a write to this row.
    fn follow(&mut self, call: Call, event: Event, scene: &Scene) {
        let open = &scene.calls[&call];
        let Some(version) = open.invalidated else {
            return;
        };
        let own = self.own.entry(call.instance).or_default();
        *own = version.max(*own);
        if let Event::Ended(_, Outcome::Applied) = event {
            self.confirmed = version.max(self.confirmed);
        }
        if let Event::Ended(_, Outcome::Applied) | Event::Delivered(_) = event {
            self.reached = version.max(self.reached);
            self.settle(scene);
            self.recent.push_back(Arrival {
                version,
                began: open.began,
                reached: scene.now,
            });
        }
    }

    fn commit(&mut self, call: Call, op: Op, version: Version, now: Duration) {
        for put in &mut self.plain_puts {
            if put.lands_by.is_none_or(|deadline| now < deadline) {
                put.counts_as = version;
            }
        }
        if matches!(op, Op::Write(writer, _) if writer.is_plain_put()) {
            if self.plain_puts.len() == KEPT_PUTS {
                self.plain_puts.pop_front();
            }
            self.plain_puts.push_back(PlainPut {
                call,
                counts_as: version,
                lands_by: None,
            });
        }
    }

    fn end_puts(&mut self, ended: impl Fn(Call) -> bool, lands_by: Duration) {
        for put in self.plain_puts.iter_mut().filter(|put| ended(put.call)) {
            put.lands_by.get_or_insert(lands_by);
        }
    }

    fn settle(&mut self, scene: &Scene) {
        while let Some(arrival) = self.recent.front()
            && arrival.reached + scene.setup.degraded_ttl <= scene.now
        {
            self.settled = arrival.version.max(self.settled);
            self.recent.pop_front();
        }
    }
}

/// The latest that a put may land whose caller is gone now.
fn given_up(scene: &Scene) -> Duration {
    scene.now + Setup::STORE_TIMEOUT
}
