//! What became of a cache's earlier entries, which tells why a read misses.
//!
//! Recent keys are remembered, and so is a sample of all keys. A miss of a key that is in neither is
//! given the cause that the latest sampled one had. So the counts are exact for a small cache, and for
//! a large one they are estimates that still add up to its misses.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::config::Policy;
use crate::entry::{Entry, Stamp};
use crate::runtime::TtlTime;
use crate::store::Key;
use crate::telemetry::MissCause;

const RECENT_KEYS: usize = 2048;

/// One key in this many is sampled, so the sample stands for about a million.
const SAMPLE_ONE_IN: u64 = 128;
const SAMPLED_KEYS: usize = 8192;

#[derive(Default)]
pub(crate) struct KeyHistory(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    recent: Table<RECENT_KEYS>,
    sample: Table<SAMPLED_KEYS>,
    /// What the latest sampled miss of a key that was not recent had.
    estimate: Causes,
}

/// Why a read would miss at each level.
#[derive(Clone, Copy, Default)]
pub(crate) struct Causes {
    pub(crate) l1: MissCause,
    pub(crate) l2: MissCause,
    /// Whether these stand for the keys that are not remembered.
    is_sample: bool,
}

/// By the hash of the key. When it is full, a new key takes the place of an arbitrary one.
#[derive(Default)]
struct Table<const CAPACITY: usize>(IndexMap<u64, LastEntry, foldhash::fast::RandomState>);

struct LastEntry {
    l1_until: TtlTime,
    l2_until: TtlTime,
    /// That of its cache, which tells of a clear. `None` once it is known to have been invalidated.
    stamp: Option<Arc<Stamp>>,
}

impl KeyHistory {
    /// `entry` has been read from L2 or made here. A write may have `overtaken` it.
    pub(crate) fn note_entry(&self, entry: &Entry, overtaken: bool, policy: &Policy, now: TtlTime) {
        let (in_l1, in_l2) = entry.lifetime.fresh_for_by_level(policy, now);
        let longest = policy.idle_ttl.unwrap_or(in_l2);
        let last_entry = || LastEntry {
            l1_until: now + in_l1.min(longest),
            l2_until: now + in_l2.min(longest),
            stamp: entry.stamps.first().filter(|_| !overtaken).cloned(),
        };
        let (hash, mut tables) = (hash(&entry.key), self.0.lock());
        tables.recent.insert(hash, last_entry());
        if is_sampled(hash) {
            tables.sample.insert(hash, last_entry());
        }
    }

    pub(crate) fn note_invalidation(&self, key: &Key) {
        let (hash, tables) = (hash(key), &mut *self.0.lock());
        let sampled = is_sampled(hash).then(|| tables.sample.0.get_mut(&hash));
        let known = [tables.recent.0.get_mut(&hash), sampled.flatten()];
        known.into_iter().flatten().for_each(|it| it.stamp = None);
    }

    /// To be asked as a read begins, before it or another one makes a new entry.
    pub(crate) fn causes(&self, key: &Key, now: TtlTime) -> Causes {
        let (hash, tables) = (hash(key), self.0.lock());
        match tables.recent.0.get(&hash) {
            Some(last) => last.causes(now),
            None if is_sampled(hash) => {
                let known = tables.sample.0.get(&hash).map(|it| it.causes(now));
                Causes {
                    is_sample: true,
                    ..known.unwrap_or_default()
                }
            }
            None => tables.estimate,
        }
    }

    /// The read with these `causes` has missed in L1, and perhaps in L2.
    pub(crate) fn note_miss(&self, causes: Causes, missed_l2: bool) {
        if causes.is_sample {
            let estimate = &mut self.0.lock().estimate;
            estimate.l1 = causes.l1;
            if missed_l2 {
                estimate.l2 = causes.l2;
            }
        }
    }
}

impl LastEntry {
    /// Where several causes apply, it is the one that no setting would have helped against: a longer
    /// TTL does not save an invalidated entry, nor more room an expired one.
    fn causes(&self, now: TtlTime) -> Causes {
        let is_invalidated = self
            .stamp
            .as_ref()
            .is_none_or(|it| it.superseded().is_some());
        let cause = |until| match (is_invalidated, now >= until) {
            (true, _) => MissCause::Invalidated,
            (false, true) => MissCause::Expired,
            (false, false) => MissCause::PushedOut,
        };
        Causes {
            l1: cause(self.l1_until),
            l2: cause(self.l2_until),
            is_sample: false,
        }
    }
}

impl<const CAPACITY: usize> Table<CAPACITY> {
    fn insert(&mut self, hash: u64, last: LastEntry) {
        if self.0.len() == CAPACITY && !self.0.contains_key(&hash) {
            self.0.swap_remove_index((hash >> 32) as usize % CAPACITY);
        }
        self.0.insert(hash, last);
    }
}

fn hash(key: &Key) -> u64 {
    xxh3_64(key.as_str().as_bytes())
}

fn is_sampled(hash: u64) -> bool {
    hash.is_multiple_of(SAMPLE_ONE_IN)
}
