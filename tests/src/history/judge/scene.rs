//! The facts that all rules share: the origin, the open calls and the faults.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Allowance;
use super::weather::Weather;
use crate::history::{Call, Event, Op, Outcome, Revision, Row, Setup, Version};

/// How soon after a fault service is promised to be normal again.
const RECOVERY: Duration = Duration::from_secs(2);

/// A read that has not ended, or a write that has not closed.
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
pub(super) struct Scene {
    pub(super) now: Duration,
    pub(super) setup: Setup,
    pub(super) allowance: Allowance,
    pub(super) calls: BTreeMap<Call, Open>,
    pub(super) weather: Weather,
    rows: BTreeMap<Row, Past>,
    latest: Version,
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
        }
    }

    pub(super) fn row(&self, row: Row) -> Past {
        self.rows.get(&row).copied().unwrap_or_default()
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
        let is_read = |open: &Open| matches!(open.op, Op::Read(..));
        match event {
            Event::Ended(call, _) if self.calls.get(&call).is_some_and(is_read) => {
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
        for row in self.rows_of(op) {
            let past = self.rows.entry(row).or_default();
            past.current = Revision { version, deleted };
            if deleted {
                past.last_deleted = Some(version);
            }
        }
    }
}
