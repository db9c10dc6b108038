//! One thread's cache of its recent hits, since moka's own `get` writes to shared state.
//!
//! A read notes its key's generation *before* it asks moka, and a removal raises the generation
//! *after* moka has let go. So once a removal has returned, no earlier hit is repeated.

use std::sync::atomic::Ordering;

use hashbrown::HashTable;

use super::atomic::Generation;
use crate::runtime::CoarseTime;

/// What a table of 2^14 buckets holds, in 528 KiB.
const CAPACITY: usize = 14_336;

/// An entry here answers a run of hits and leaves the next to moka, so that moka knows what is popular.
/// Runs grow to 255, since moka only has to tell a few uses from many.
const FIRST_RUN: u8 = 3;

/// Counts removals. Keys share these counters, or *stripes*, by their hash.
pub(super) struct Generations(Box<[Generation]>);

/// A key, and its generation at some time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct KeyGeneration {
    hash: u32,
    generation: u32,
}

impl Generations {
    pub(super) fn new(stripes: usize) -> Self {
        let stripes = 0..stripes.next_power_of_two();
        Self(stripes.map(|_| Generation::new(0)).collect())
    }

    #[inline]
    pub(super) fn generation(&self, hash: u32) -> KeyGeneration {
        let generation = self.stripe(hash).load(Ordering::Acquire);
        KeyGeneration { hash, generation }
    }

    /// Runs `change`, and then outdates every hit of the key.
    pub(super) fn advance(&self, hash: u32, change: impl FnOnce()) {
        change();
        self.advance_from(hash, 1);
    }

    /// Outdates the hits of the key's stripe and of those after it, `stripes` in all.
    pub(super) fn advance_from(&self, hash: u32, stripes: u64) {
        for (step, _) in (0..).zip(0..stripes).take(self.0.len()) {
            self.stripe(hash.wrapping_add(step))
                .fetch_add(1, Ordering::Release);
        }
    }

    pub(super) fn advance_all(&self) {
        for stripe in &self.0 {
            stripe.fetch_add(1, Ordering::Release);
        }
    }

    #[inline]
    fn stripe(&self, hash: u32) -> &Generation {
        &self.0[hash as usize & (self.0.len() - 1)]
    }
}

/// A hit that its `binding` may repeat until a known time, unless its key's generation advances.
pub(crate) struct CachedHit<T> {
    generation: KeyGeneration,
    binding: u32,
    run: u8,
    left_of_run: u8,
    /// The length of a run that was cut short for an audit.
    audit_after: Option<u8>,
    until: CoarseTime,
    item: T,
}

pub(super) struct ThreadCache<T>(HashTable<CachedHit<T>>);

impl<T> Default for ThreadCache<T> {
    fn default() -> Self {
        Self(HashTable::new())
    }
}

impl<T> ThreadCache<T> {
    /// The item may be that of another key with the same `hash`.
    #[inline]
    pub(super) fn get(
        &mut self,
        generations: &Generations,
        hash: u32,
        binding: u32,
        now: impl FnOnce() -> CoarseTime,
    ) -> Option<&mut T> {
        let hit = self.0.find_mut(spread(hash), |it| it.is(hash, binding))?;
        hit.left_of_run = hit.left_of_run.checked_sub(1)?;
        hit.is_valid(generations, now).then_some(&mut hit.item)
    }

    /// Whether the key's run has ended because the audit wants the next hit. It says so once.
    pub(super) fn take_audit(&mut self, hash: u32, binding: u32) -> bool {
        let hit = self.0.find_mut(spread(hash), |it| it.is(hash, binding));
        hit.is_some_and(|it| it.left_of_run == 0 && it.audit_after.take().is_some())
    }

    /// A full table takes no more until a sweep has made room.
    pub(super) fn insert(&mut self, mut hit: CachedHit<T>) {
        let (hash, has_room) = (hit.generation.hash, self.0.len() < CAPACITY);
        match self.0.find_mut(spread(hash), |it| it.is(hash, hit.binding)) {
            Some(earlier) => {
                hit.run = earlier.run.saturating_mul(4).saturating_add(FIRST_RUN);
                *earlier = hit.begin_run();
            }
            None if has_room => {
                _ = self
                    .0
                    .insert_unique(spread(hash), hit.begin_run(), CachedHit::table_hash);
            }
            None => {}
        }
    }

    pub(super) fn sweep(&mut self, generations: &Generations, now: CoarseTime) {
        self.0.retain(|hit| hit.is_valid(generations, || now));
        if self.0.len() < self.0.capacity() / 4 || self.0.capacity() > CAPACITY {
            self.0.shrink_to_fit(CachedHit::table_hash);
        }
    }
}

impl<T> CachedHit<T> {
    pub(crate) fn new(generation: KeyGeneration, binding: u32, until: CoarseTime, item: T) -> Self {
        Self {
            generation,
            binding,
            run: FIRST_RUN,
            left_of_run: 0,
            audit_after: None,
            until,
            item,
        }
    }

    /// Ends its run after that many hits, if it is longer, so that the next one can be audited.
    pub(crate) fn audit_after(self, hits: Option<u8>) -> Self {
        Self {
            audit_after: hits,
            ..self
        }
    }

    fn begin_run(mut self) -> Self {
        self.audit_after = self.audit_after.filter(|&hits| hits < self.run);
        self.left_of_run = self.audit_after.unwrap_or(self.run);
        self
    }

    #[inline]
    fn is_valid(&self, generations: &Generations, now: impl FnOnce() -> CoarseTime) -> bool {
        generations.generation(self.generation.hash) == self.generation && now() < self.until
    }

    #[inline]
    fn is(&self, hash: u32, binding: u32) -> bool {
        self.generation.hash == hash && self.binding == binding
    }

    fn table_hash(&self) -> u64 {
        spread(self.generation.hash)
    }
}

/// The table uses both the lowest and the highest bits of a hash.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
