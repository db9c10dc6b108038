//! What may not be filled for now, because a replica may still have the old row.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::runtime::TtlTime;
use crate::store::Target;

/// Past this, a further hold covers everything.
const CAPACITY: usize = 65_536;

/// A hold counts against a load by when that began, so it is kept for slow loads.
const LINGER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct HoldOffs {
    until: Mutex<HashMap<Target, TtlTime>>,
    /// Spares a fill the lock.
    any: AtomicBool,
}

impl HoldOffs {
    pub(crate) fn hold(&self, target: &Target, until: TtlTime) {
        let mut holds = self.until.lock();
        let fits = holds.len() < CAPACITY || holds.contains_key(target);
        let target = if fits { target } else { &Target::Namespace };
        let held = holds.entry(target.clone()).or_insert(until);
        *held = until.max(*held);
        self.any.store(true, Ordering::SeqCst);
    }

    /// Whether any of `targets` was still held when a load `began`.
    pub(crate) fn cover(&self, targets: impl Iterator<Item = Target>, began: TtlTime) -> bool {
        self.any.load(Ordering::SeqCst) && {
            let holds = self.until.lock();
            let mut targets = targets.chain([Target::Namespace]);
            targets.any(|target| holds.get(&target).is_some_and(|&until| began < until))
        }
    }

    pub(crate) fn tidy(&self, now: TtlTime) {
        let mut holds = self.until.lock();
        let crowded = holds.len() >= CAPACITY / 2;
        let linger = if crowded { Duration::ZERO } else { LINGER };
        holds.retain(|_, until| now < *until + linger);
        self.any.store(!holds.is_empty(), Ordering::SeqCst);
    }
}
