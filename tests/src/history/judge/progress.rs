//! No call hangs, and queued invalidations arrive.

use std::collections::BTreeMap;
use std::time::Duration;

use super::scene::Scene;
use super::{Promise, Rule, Verdict};
use crate::history::{Call, Event, Op, Outcome, Reader, Setup};

/// The longest that a writer waits for a leaseholder.
const LEASE: Duration = Duration::from_secs(2);

/// The most store operations that one level of a call makes, apart from waiting for a load.
const STORE_OPERATIONS: u32 = 6;

#[derive(Debug, Default)]
pub(super) struct Progress {
    /// When each running call must have ended.
    deadlines: BTreeMap<Call, Duration>,
    /// When each undelivered write was queued.
    queued: BTreeMap<Call, Duration>,
}

impl Rule for Progress {
    fn see(&mut self, event: Event, scene: &Scene, verdict: &mut Verdict) {
        // The weather has forgotten a dead instance's faults, and with them its excuses.
        if let Event::Killed(instance) = event {
            self.deadlines.retain(|call, _| call.instance != instance);
            self.queued.retain(|call, _| call.instance != instance);
        }
        self.find_overdue(scene, verdict);
        match event {
            Event::Began(call, op, body) => {
                let deadline = scene.now + body + patience(op, scene);
                self.deadlines.insert(call, deadline);
            }
            Event::Ended(call, outcome) => {
                self.deadlines.remove(&call);
                verdict.require(Promise::CallsEnd, outcome != Outcome::Panicked, || {
                    format!("the cache panicked in {call:?}")
                });
                let is_write = matches!(scene.calls[&call].op, Op::Write(..));
                if is_write && matches!(outcome, Outcome::Queued | Outcome::Abandoned) {
                    self.queued.insert(call, scene.now);
                }
            }
            Event::Repeated(call) => _ = self.queued.insert(call, scene.now),
            Event::Delivered(call) => {
                self.queued.remove(&call);
                verdict.require(Promise::QueueDrains, true, String::new);
            }
            _ => {}
        }
    }
}

impl Progress {
    /// Reports each overdue call once.
    fn find_overdue(&mut self, scene: &Scene, verdict: &mut Verdict) {
        self.deadlines.retain(|call, deadline| {
            let hangs = *deadline < scene.now;
            if hangs {
                let detail = || format!("{call:?} still runs after {deadline:?}");
                verdict.require(Promise::CallsEnd, false, detail);
            }
            !hangs
        });
        self.queued.retain(|call, since| {
            let stuck = *since + scene.weather.recovery() < scene.now
                && scene.weather.is_calm(call.instance, scene.now);
            if stuck {
                let detail = || format!("{call:?} is still queued at {:?}", scene.now);
                verdict.require(Promise::QueueDrains, false, detail);
            }
            !stuck
        });
    }
}

/// How long the cache may add to a call.
fn patience(op: Op, scene: &Scene) -> Duration {
    let store = Setup::STORE_TIMEOUT * STORE_OPERATIONS;
    let cache: Duration = match op {
        Op::Read(reader, cell) => {
            // A forced refresh begins with a write.
            let lease = LEASE * u32::from(reader == Reader::Refresh);
            let levels = cell.cache.chain().iter();
            levels.map(|_| scene.setup.max_wait + store + lease).sum()
        }
        // One that evicts before its body as well may wait out a lease twice.
        Op::Write(..) => LEASE * 2 + store,
    };
    cache + scene.allowance.scheduling
}
