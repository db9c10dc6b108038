//! The facts that all rules share: the origin, the open calls and the faults.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Allowance;
use super::weather::Weather;
use crate::history::{Call, Event, Op, Outcome, Revision, Row, Setup, Value, Version};

/// How soon after a fault service is promised to be normal again.
const RECOVERY: Duration = Duration::from_secs(2);

/// More commits than a fleet makes in the life of an entry.
const KEPT_COMMITS: usize = 4_096;

/// A call that has not ended, or that lingers and has not closed.
#[derive(Debug)]
pub(super) struct Open {
    pub(super) op: Op,
    pub(super) began: Duration,
    pub(super) committed: Option<Version>,
    /// The commit that the write's latest invalidation came after.
    pub(super) invalidated: Option<Version>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Past {
    pub(super) current: Revision,
    pub(super) last_deleted: Option<Version>,
}

#[derive(Debug)]
struct Commit {
    call: Call,
    op: Op,
    revision: Revision,
    at: Duration,
}

#[derive(Debug)]
pub(super) struct Scene {
    pub(super) now: Duration,
    pub(super) setup: Setup,
    pub(super) allowance: Allowance,
    pub(super) calls: BTreeMap<Call, Open>,
    pub(super) weather: Weather,
    rows: BTreeMap<Row, Past>,
    latest: Version,
    /// The latest commits, oldest first.
    commits: VecDeque<Commit>,
}

impl Scene {
    pub(super) fn new(setup: Setup, allowance: Allowance) -> Self {
        Self {
            now: Duration::ZERO,
            setup,
            allowance,
            calls: BTreeMap::new(),
            weather: Weather::new(RECOVERY + allowance.scheduling),
            rows: BTreeMap::new(),
            latest: Version::default(),
            commits: VecDeque::new(),
        }
    }

    pub(super) fn row(&self, row: Row) -> Past {
        self.rows.get(&row).copied().unwrap_or_default()
    }

    /// `None` for the draft of a transaction that has not committed.
    pub(super) fn version_of(&self, value: Value) -> Option<Version> {
        let Some(draft) = value.draft else {
            return Some(value.version);
        };
        let commit = self.commits.iter().rfind(|it| it.call == draft);
        commit.map(|it| it.revision.version)
    }

    pub(super) fn committed_at(&self, version: Version) -> Duration {
        let commit = self
            .commits
            .iter()
            .rfind(|it| it.revision.version == version);
        commit.map_or(Duration::ZERO, |it| it.at)
    }

    /// What a load finds.
    pub(super) fn fetch(&self, row: Row) -> Revision {
        if !self.setup.options.lagging_replica {
            return self.row(row).current;
        }
        let copied = |it: &&Commit| it.op.writes(row) && it.at + Setup::REPLICA_LAG <= self.now;
        let commit = self.commits.iter().rfind(copied);
        commit.map_or_else(Revision::default, |it| it.revision)
    }

    pub(super) fn rows_of(&self, op: Op) -> impl Iterator<Item = Row> + use<> {
        self.setup.all_rows().filter(move |row| op.writes(*row))
    }

    pub(super) fn enter(&mut self, now: Duration, event: Event) {
        self.now = now;
        self.weather.see(now, event);
        match event {
            Event::Began(call, op, _) => {
                let open = Open {
                    op,
                    began: now,
                    committed: None,
                    invalidated: None,
                };
                self.calls.insert(call, open);
            }
            Event::Committed { call, deletes } => self.commit(call, deletes),
            Event::Ended(_, Outcome::Keyless) => {}
            Event::Ended(call, _) | Event::Repeated(call) => {
                if let Some(open) = self.calls.get_mut(&call) {
                    open.invalidated = open.committed;
                }
            }
            _ => {}
        }
    }

    pub(super) fn leave(&mut self, event: Event) {
        let is_over = |open: &Open| !open.op.lingers();
        match event {
            Event::Ended(call, _) if self.calls.get(&call).is_some_and(is_over) => {
                self.calls.remove(&call);
            }
            Event::Closed(call) => _ = self.calls.remove(&call),
            // What a dead instance had not delivered is not promised.
            Event::Killed(instance) => self.calls.retain(|call, _| call.instance != instance),
            _ => {}
        }
    }

    fn commit(&mut self, call: Call, deleted: bool) {
        let Some(open) = self.calls.get_mut(&call) else {
            return;
        };
        self.latest.0 += 1;
        let (op, version) = (open.op, self.latest);
        open.committed = Some(version);
        if self.commits.len() == KEPT_COMMITS {
            self.commits.pop_front();
        }
        let (revision, at) = (Revision { version, deleted }, self.now);
        self.commits.push_back(Commit {
            call,
            op,
            revision,
            at,
        });
        for row in self.rows_of(op) {
            let past = self.rows.entry(row).or_default();
            past.current = revision;
            if deleted {
                past.last_deleted = Some(version);
            }
        }
    }
}
