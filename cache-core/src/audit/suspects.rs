//! Remembers the stale hits of a test that a later write would hide.
//!
//! An invalidation that reaches an entry after a stale hit is normally the one that was missing. It
//! is not if its write began after the hit. A message does not say when its write began, so the
//! writers in the process, whichever manager they use, tell the suspects directly.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use super::entry_watch::EntryWatch;
use crate::instance::Instance;
use crate::store::{Invalidation, Target};

/// The suspects of every manager. It stays empty unless a cache audits every hit.
static SUSPECTS: RwLock<Vec<Weak<Suspect>>> = RwLock::new(Vec::new());
/// How many of them have been confirmed so far.
static CONFIRMED: AtomicU64 = AtomicU64::new(0);

/// When a write began, relative to the suspects.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WriteStart(u64);

impl WriteStart {
    /// The start of a write that was committed before the cache heard of it.
    pub(crate) const UNKNOWN: Self = Self(0);

    pub(crate) fn now() -> Self {
        Self(CONFIRMED.load(SeqCst))
    }

    /// Tells the suspects of the instance's fleet that the write makes `invalidations`. It must come before they
    /// are applied, and again after, for the suspects that were found in between.
    pub(crate) fn note(self, instance: &Instance, invalidations: &[Invalidation]) {
        let suspects = SUSPECTS.read();
        if suspects.is_empty() {
            return;
        }
        let fleet = fleet(instance);
        let written: foldhash::HashSet<_> =
            invalidations.iter().map(Invalidation::target).collect();
        for suspect in suspects.iter().filter_map(Weak::upgrade) {
            if suspect.fleet != fleet || !suspect.targets.iter().any(|it| written.contains(it)) {
                continue;
            }
            if self.0 < suspect.number.load(SeqCst) {
                suspect.is_explained.store(true, SeqCst);
            } else if !suspect.entry.is_invalidated() {
                suspect.is_hidden.store(true, SeqCst);
            }
        }
    }
}

/// A hit that differed from the origin.
pub(crate) struct Suspect {
    fleet: u64,
    /// All that an invalidation can name to reach its entry.
    targets: Vec<Target>,
    entry: EntryWatch,
    /// Its place among the confirmed suspects, or `MAX` until it is one.
    number: AtomicU64,
    /// A write that began before it has reached the entry.
    is_explained: AtomicBool,
    /// The first invalidation to reach the entry was of a write that began after it.
    is_hidden: AtomicBool,
}

impl Suspect {
    pub(super) fn new(fleet: u64, targets: Vec<Target>, entry: EntryWatch) -> Arc<Self> {
        let suspect = Arc::new(Self {
            fleet,
            targets,
            entry,
            number: AtomicU64::new(u64::MAX),
            is_explained: AtomicBool::new(false),
            is_hidden: AtomicBool::new(false),
        });
        let mut suspects = SUSPECTS.write();
        suspects.retain(|it| it.strong_count() > 0);
        suspects.push(Arc::downgrade(&suspect));
        suspect
    }

    /// Its instance has heard of every write that ended before it. Writes from here on are later.
    pub(super) fn confirm(&self) {
        self.number
            .store(CONFIRMED.fetch_add(1, SeqCst) + 1, SeqCst);
    }

    pub(super) fn is_stale(&self) -> bool {
        self.is_hidden.load(SeqCst) && !self.is_explained.load(SeqCst)
    }
}

/// A number that the instances of one fleet share.
pub(super) fn fleet(instance: &Instance) -> u64 {
    let epoch = instance.l2.as_ref().and_then(|l2| l2.subscriber.epoch());
    epoch.unwrap_or(instance.id.0)
}
