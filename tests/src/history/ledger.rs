//! Puts a fleet's events in one order, in front of its judge.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

use super::event::Event;
use super::judge::{Allowance, Judge, Tally, Violation};
use super::model::Revision;
use super::setup::Setup;

/// How many events are kept to explain a violation. A simulation has fewer.
const KEPT_EVENTS: usize = 10_000;

/// The history of one fleet. It prints as the events up to its first violation.
#[derive(Debug)]
pub struct Ledger {
    judge: Judge,
    start: Instant,
    events: VecDeque<(Duration, Event, Option<Revision>)>,
    first_violation: Option<Violation>,
    violations: u64,
}

impl Ledger {
    /// An empty history that starts now.
    #[must_use]
    pub fn new(setup: Setup, allowance: Allowance) -> Self {
        Self {
            judge: Judge::new(setup, allowance),
            start: Instant::now(),
            events: VecDeque::new(),
            first_violation: None,
            violations: 0,
        }
    }

    /// Judges an event. A fetch or a commit gets the origin's answer.
    pub fn record(&mut self, event: Event) -> Option<Revision> {
        let now = self.start.elapsed();
        let verdict = self.judge.see(now, event);
        let answer = self.judge.answer(event);
        if self.first_violation.is_none() && event != Event::Tick {
            if self.events.len() == KEPT_EVENTS {
                self.events.pop_front();
            }
            self.events.push_back((now, event, answer));
        }
        if let Err(violation) = verdict {
            self.violations += 1;
            self.first_violation.get_or_insert(violation);
        }
        answer
    }

    /// The first broken promise.
    #[must_use]
    pub fn violation(&self) -> Option<&Violation> {
        self.first_violation.as_ref()
    }

    /// How many events broke a promise.
    #[must_use]
    pub fn violations(&self) -> u64 {
        self.violations
    }

    /// What the judge has checked.
    #[must_use]
    pub fn tally(&self) -> &Tally {
        self.judge.tally()
    }

    /// Whether every call is over and every invalidation delivered.
    #[must_use]
    pub fn is_idle(&self) -> bool {
        self.judge.is_idle()
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (time, event, answer) in &self.events {
            write!(f, "{:9.3} {event:?}", time.as_secs_f64())?;
            match answer {
                Some(row) if row.deleted => writeln!(f, " -> {:?}, deleted", row.version)?,
                Some(row) => writeln!(f, " -> {:?}", row.version)?,
                None => writeln!(f)?,
            }
        }
        match &self.first_violation {
            Some(violation) => writeln!(f, "{violation}"),
            None => Ok(()),
        }
    }
}
