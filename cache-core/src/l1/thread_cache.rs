//! One thread's memory of its recent hits, since moka's own `get` writes to shared state.
//!
//! A read notes its key's generation *before* it asks moka, and a removal raises the generation
//! *after* moka has let go. So once a removal has returned, no memo that predates it is current.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hashbrown::HashTable;

use super::atomic::Generation;
use crate::runtime::CoarseTime;

/// What a table of 2^14 buckets holds, in 528 KiB.
const CAPACITY: usize = 14_336;

/// A memo answers a run of hits and leaves the next to moka, so that moka knows what is popular.
/// Runs grow, since it only has to tell a few uses from many.
const FIRST_RUN: u8 = 3;
const LONGEST_RUN: u8 = 63;

/// Counts removals. Keys share the counts by their hash.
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
    pub(super) fn ticket(&self, hash: u32) -> KeyGeneration {
        let generation = self.stripe(hash).load(Ordering::Acquire);
        KeyGeneration { hash, generation }
    }

    /// Runs `change`, and then outdates every memo of the key.
    pub(super) fn retire(&self, hash: u32, change: impl FnOnce()) {
        change();
        self.retire_from(hash, 1);
    }

    /// Outdates the memos of the key's stripe and of those after it, `stripes` in all.
    pub(super) fn retire_from(&self, hash: u32, stripes: u64) {
        for (step, _) in (0..).zip(0..stripes).take(self.0.len()) {
            self.stripe(hash.wrapping_add(step))
                .fetch_add(1, Ordering::Release);
        }
    }

    pub(super) fn retire_all(&self) {
        for stripe in &self.0 {
            stripe.fetch_add(1, Ordering::Release);
        }
    }

    #[inline]
    fn stripe(&self, hash: u32) -> &Generation {
        &self.0[hash as usize & (self.0.len() - 1)]
    }
}

/// A hit that will hold for its `reader` until a known time, if its key is not retired.
pub(crate) struct CachedHit<T> {
    ticket: KeyGeneration,
    reader: u32,
    run: u8,
    left_of_run: u8,
    until: CoarseTime,
    item: Arc<T>,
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
    pub(super) fn recall(
        &mut self,
        generations: &Generations,
        hash: u32,
        reader: u32,
        now: CoarseTime,
    ) -> Option<&mut Arc<T>> {
        let memo = self.0.find_mut(spread(hash), |it| it.is(hash, reader))?;
        memo.left_of_run = memo.left_of_run.checked_sub(1)?;
        memo.holds(generations, now).then_some(&mut memo.item)
    }

    /// A full table takes no more until a sweep has made room.
    pub(super) fn remember(&mut self, mut memo: CachedHit<T>) {
        let (hash, has_room) = (memo.ticket.hash, self.0.len() < CAPACITY);
        match self.0.find_mut(spread(hash), |it| it.is(hash, memo.reader)) {
            Some(earlier) => {
                memo.run = LONGEST_RUN.min(4 * earlier.run + FIRST_RUN);
                memo.left_of_run = memo.run;
                *earlier = memo;
            }
            None if has_room => _ = self.0.insert_unique(spread(hash), memo, CachedHit::place),
            None => {}
        }
    }

    pub(super) fn sweep(&mut self, generations: &Generations, now: CoarseTime) {
        self.0.retain(|memo| memo.holds(generations, now));
        if self.0.len() < self.0.capacity() / 4 || self.0.capacity() > CAPACITY {
            self.0.shrink_to_fit(CachedHit::place);
        }
    }
}

impl<T> CachedHit<T> {
    pub(crate) fn new(ticket: KeyGeneration, reader: u32, until: CoarseTime, item: Arc<T>) -> Self {
        Self {
            ticket,
            reader,
            run: FIRST_RUN,
            left_of_run: FIRST_RUN,
            until,
            item,
        }
    }

    #[inline]
    fn holds(&self, generations: &Generations, now: CoarseTime) -> bool {
        now < self.until && generations.ticket(self.ticket.hash) == self.ticket
    }

    #[inline]
    fn is(&self, hash: u32, reader: u32) -> bool {
        self.ticket.hash == hash && self.reader == reader
    }

    fn place(&self) -> u64 {
        spread(self.ticket.hash)
    }
}

/// The table uses both the lowest and the highest bits of a hash.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
