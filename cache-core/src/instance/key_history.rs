//! What became of a cache's earlier entries, which tells why a read misses.
//!
//! Recent keys are remembered, and so is a sample of all keys. A miss of a key that is in neither is
//! given the cause that the latest sampled one had. So the counts are exact for a small cache, and for
//! a large one they are estimates that still add up to its misses.

use std::sync::atomic::{AtomicU8, AtomicU16, Ordering::Relaxed};

use indexmap::IndexMap;
use once_cell::race::OnceBox;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::config::Policy;
use crate::entry::Entry;
use crate::runtime::{OwnLine, TtlTime};
use crate::store::Key;
use crate::telemetry::MissCause;

/// The recent keys are in this many buckets, each with the latest few of its keys.
const BUCKETS: usize = 512;
const KEYS_PER_BUCKET: usize = 4;
/// One key in this many is sampled, so the sample stands for about a million.
const SAMPLE_ONE_IN: u64 = 128;
const SAMPLED_KEYS: usize = 8192;

type Bucket = OwnLine<Mutex<[LastEntry; KEYS_PER_BUCKET]>>;

#[derive(Default)]
pub(crate) struct KeyHistory {
    recent: OnceBox<[Bucket; BUCKETS]>,
    /// By the hash of the key. When it is full, a new key takes the place of an arbitrary one.
    sample: Mutex<IndexMap<u64, LastEntry, foldhash::fast::RandomState>>,
    /// For each level, the cause that the latest sampled miss of a key that was not recent had.
    estimate: [AtomicU8; 2],
    /// How often the whole cache has been invalidated.
    clears: AtomicU16,
}

/// Why a read would miss at each level.
#[derive(Clone, Copy, Default)]
pub(crate) struct Causes {
    pub(crate) l1: MissCause,
    pub(crate) l2: MissCause,
    /// Whether these stand for the keys that are not remembered.
    is_sample: bool,
}

/// Its times are in tenths of a second. It is packed so that a bucket fits one CPU cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(2))]
struct LastEntry {
    /// A part of its key's hash, or zero for no key.
    mark: u32,
    l1_until: u32,
    l2_until: u32,
    /// The cache's count of clears when it came. Any other number says that it has been invalidated.
    clears: u16,
}

impl KeyHistory {
    /// `entry` has been read from L2 or made here. A write may have `overtaken` it.
    pub(crate) fn note_entry(
        &self,
        key: &Key,
        entry: &Entry,
        overtaken: bool,
        policy: &Policy,
        now: TtlTime,
    ) {
        let (in_l1, in_l2) = entry.lifetime.fresh_for_by_level(policy, now);
        let (longest, hash) = (policy.idle_ttl.unwrap_or(in_l2), hash(key));
        let last = LastEntry {
            mark: mark(hash),
            l1_until: tenths(now + in_l1.min(longest)),
            l2_until: tenths(now + in_l2.min(longest)),
            clears: self.clears.load(Relaxed).wrapping_sub(overtaken.into()),
        };
        let mut bucket = self.bucket(hash).lock();
        let replaced = bucket.iter().position(|it| it.mark == last.mark);
        bucket[..=replaced.unwrap_or(KEYS_PER_BUCKET - 1)].rotate_right(1);
        bucket[0] = last;
        drop(bucket);
        if is_sampled(hash) {
            let mut sample = self.sample.lock();
            if sample.len() == SAMPLED_KEYS && !sample.contains_key(&hash) {
                sample.swap_remove_index((hash >> 32) as usize % SAMPLED_KEYS);
            }
            sample.insert(hash, last);
        }
    }

    pub(crate) fn note_invalidation(&self, key: &Key) {
        let (hash, earlier) = (hash(key), self.clears.load(Relaxed).wrapping_sub(1));
        if let Some(last) = self
            .bucket(hash)
            .lock()
            .iter_mut()
            .find(|it| it.mark == mark(hash))
        {
            last.clears = earlier;
        }
        if is_sampled(hash)
            && let Some(last) = self.sample.lock().get_mut(&hash)
        {
            last.clears = earlier;
        }
    }

    pub(super) fn note_clear(&self) {
        self.clears.fetch_add(1, Relaxed);
    }

    /// To be asked as a read begins, before it or another one makes a new entry.
    pub(crate) fn causes(&self, key: &Key, now: TtlTime) -> Causes {
        let (hash, clears) = (hash(key), self.clears.load(Relaxed));
        if let Some(last) = self
            .bucket(hash)
            .lock()
            .iter()
            .find(|it| it.mark == mark(hash))
        {
            return last.causes(clears, now);
        }
        if is_sampled(hash) {
            let known = self
                .sample
                .lock()
                .get(&hash)
                .map(|it| it.causes(clears, now));
            return Causes {
                is_sample: true,
                ..known.unwrap_or_default()
            };
        }
        let [l1, l2] = self
            .estimate
            .each_ref()
            .map(|it| MissCause::from_index(it.load(Relaxed)));
        Causes {
            l1,
            l2,
            is_sample: false,
        }
    }

    /// The read with these `causes` has missed in L1, and perhaps in L2.
    pub(crate) fn note_miss(&self, causes: Causes, missed_l2: bool) {
        if causes.is_sample {
            self.estimate[0].store(causes.l1 as u8, Relaxed);
            if missed_l2 {
                self.estimate[1].store(causes.l2 as u8, Relaxed);
            }
        }
    }

    fn bucket(&self, hash: u64) -> &Bucket {
        let buckets = self
            .recent
            .get_or_init(|| Box::new(std::array::from_fn(|_| Bucket::default())));
        &buckets[usize::from((hash >> 48) as u16) % BUCKETS]
    }
}

impl LastEntry {
    /// Where several causes apply, it is the one that no setting would have helped against: a longer
    /// TTL does not save an invalidated entry, nor more room an expired one.
    fn causes(&self, clears: u16, now: TtlTime) -> Causes {
        let cause = |until| match (self.clears != clears, tenths(now) >= until) {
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

fn hash(key: &Key) -> u64 {
    xxh3_64(key.as_str().as_bytes())
}

#[expect(clippy::cast_possible_truncation, reason = "any part of a hash is one")]
fn mark(hash: u64) -> u32 {
    (hash >> 16) as u32 | 1
}

fn is_sampled(hash: u64) -> bool {
    hash.is_multiple_of(SAMPLE_ONE_IN)
}

fn tenths(time: TtlTime) -> u32 {
    (time.0 / 100_000_000).try_into().unwrap_or(u32::MAX)
}
