//! Carries an invalidation on to the entries and loads that were made from its target.
//!
//! Each of those has one flag, so a hit costs the same whatever the number of its dependencies. This
//! index is only in the process, and holds its flags weakly.

use std::hash::BuildHasher;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::entry::{VoidFlag, WeakFlag};
use crate::store::Target;

/// It holds at most twice as many flags as are in use.
#[derive(Default)]
pub(crate) struct Dependents {
    hasher: foldhash::quality::RandomState,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    /// By the hash of the target. A collision only voids too much.
    flags: foldhash::HashMap<u64, SmallVec<[WeakFlag; 1]>>,
    in_use_at_last_sweep: usize,
    added_since: usize,
}

impl Dependents {
    const SMALL: usize = 1024;

    /// From here on, an invalidation of any of `targets` sets `flag`.
    pub(crate) fn watch(&self, targets: impl IntoIterator<Item = Target>, flag: &VoidFlag) {
        let mut index = self.index.lock();
        if index.added_since > Self::SMALL.max(index.in_use_at_last_sweep) {
            index.sweep();
        }
        for target in targets {
            let flags = index.flags.entry(self.hasher.hash_one(target)).or_default();
            flags.push(flag.downgrade());
            index.added_since += 1;
        }
    }

    /// Comes after the target's own entries are dropped. So a read that begins to watch too late for
    /// this cannot find one of those.
    pub(crate) fn void(&self, target: &Target) {
        // The flags are set under the lock: whoever watches next may then trust an older flag.
        let mut index = self.index.lock();
        if index.flags.is_empty() {
            return;
        }
        let flags = index.flags.remove(&self.hasher.hash_one(target));
        for flag in flags.iter().flatten().filter_map(WeakFlag::upgrade) {
            flag.set();
        }
    }
}

impl Index {
    fn sweep(&mut self) {
        (self.in_use_at_last_sweep, self.added_since) = (0, 0);
        self.flags.retain(|_, flags| {
            flags.retain(|flag| flag.is_held());
            self.in_use_at_last_sweep += flags.len();
            !flags.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Key;

    fn key(number: usize) -> Target {
        Target::Key(Key::new(format!("c:{number}")))
    }

    #[test]
    fn dropped_flags_do_not_pile_up_and_held_ones_stay_watched() {
        let (dependents, held) = (Dependents::default(), VoidFlag::default());
        dependents.watch([key(0)], &held);
        for number in 1..100_000 {
            dependents.watch([key(0), key(number)], &VoidFlag::default());
        }
        let kept: usize = dependents
            .index
            .lock()
            .flags
            .values()
            .map(SmallVec::len)
            .sum();
        assert!(kept < 2 * Dependents::SMALL, "{kept}");

        dependents.void(&key(1));
        assert!(!held.is_set());
        dependents.void(&key(0));
        assert!(held.is_set());
    }
}
