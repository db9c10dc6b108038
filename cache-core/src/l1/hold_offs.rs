//! What may not be filled for now, because a replica may still have the old row.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::runtime::TtlTime;
use crate::store::Target;

/// Past this, a further hold-off covers everything.
const CAPACITY: usize = 65_536;

/// A hold-off refuses the loads that began during it, so it is remembered this much longer.
const LINGER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct HoldOffs {
    until: Mutex<HashMap<Target, TtlTime>>,
    /// Lets a fill skip the lock while there are none.
    any: AtomicBool,
}

impl HoldOffs {
    pub(crate) fn insert(&self, target: &Target, until: TtlTime) {
        let mut hold_offs = self.until.lock();
        let fits = hold_offs.len() < CAPACITY || hold_offs.contains_key(target);
        let target = if fits { target } else { &Target::Namespace };
        let held = hold_offs.entry(target.clone()).or_insert(until);
        *held = until.max(*held);
        self.any.store(true, Ordering::SeqCst);
    }

    /// Whether any of `targets` was still held when a load `began`.
    pub(crate) fn cover(&self, targets: impl Iterator<Item = Target>, began: TtlTime) -> bool {
        self.any.load(Ordering::SeqCst) && {
            let hold_offs = self.until.lock();
            let mut targets = targets.chain([Target::Namespace]);
            targets.any(|target| hold_offs.get(&target).is_some_and(|&until| began < until))
        }
    }

    pub(crate) fn sweep(&self, now: TtlTime) {
        let mut hold_offs = self.until.lock();
        let crowded = hold_offs.len() >= CAPACITY / 2;
        let linger = if crowded { Duration::ZERO } else { LINGER };
        hold_offs.retain(|_, until| now < *until + linger);
        self.any.store(!hold_offs.is_empty(), Ordering::SeqCst);
    }
}
