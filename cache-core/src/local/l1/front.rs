//! One thread's memory of its recent hits, since moka's own `get` writes to shared state.
//!
//! A read notes its key's generation *before* it asks moka, and a removal raises the generation
//! *after* moka has let go. So once a removal has returned, no memo that predates it is current.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hashbrown::HashTable;

use super::AtomicU32;
use crate::clock::Glance;

/// What a table of 2^14 buckets holds, in 528 KiB.
const CAPACITY: usize = 14_336;

/// One hit in this many is left to moka, so that it knows what is popular.
const PASS_ON: u32 = 64;

/// Counts removals. Keys share the counts by their hash.
pub(super) struct Generations(Box<[AtomicU32]>);

/// A key, and its generation at some time.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    hash: u32,
    generation: u32,
}

impl Generations {
    pub(super) fn new(stripes: usize) -> Self {
        let stripes = 0..stripes.next_power_of_two();
        Self(stripes.map(|_| AtomicU32::new(0)).collect())
    }

    #[inline]
    pub(super) fn ticket(&self, hash: u32) -> Ticket {
        let generation = self.stripe(hash).load(Ordering::Acquire);
        Ticket { hash, generation }
    }

    /// Runs `change`, and then outdates every memo of the key.
    pub(super) fn retire(&self, hash: u32, change: impl FnOnce()) {
        change();
        self.stripe(hash).fetch_add(1, Ordering::Release);
    }

    pub(super) fn retire_all(&self) {
        for stripe in &self.0 {
            stripe.fetch_add(1, Ordering::Release);
        }
    }

    #[inline]
    fn is_current(&self, ticket: Ticket) -> bool {
        self.ticket(ticket.hash).generation == ticket.generation
    }

    #[inline]
    fn stripe(&self, hash: u32) -> &AtomicU32 {
        &self.0[hash as usize & (self.0.len() - 1)]
    }
}

/// A hit that will hold for its `reader` until a known time, if its key is not retired.
pub(crate) struct Memo<T> {
    pub(crate) ticket: Ticket,
    pub(crate) reader: u64,
    pub(crate) until: Glance,
    pub(crate) item: Arc<T>,
}

pub(super) struct Front<T> {
    memos: HashTable<Memo<T>>,
    turn: u32,
}

impl<T> Default for Front<T> {
    fn default() -> Self {
        Self {
            memos: HashTable::new(),
            turn: 0,
        }
    }
}

impl<T> Front<T> {
    /// The memo may be of another key with the same `hash`.
    #[inline]
    pub(super) fn recall(
        &mut self,
        generations: &Generations,
        hash: u32,
        reader: u64,
    ) -> Option<&mut Memo<T>> {
        self.turn = self.turn.wrapping_add(1);
        let memo = self
            .memos
            .find_mut(spread(hash), |it| it.is(hash, reader))?;
        (generations.is_current(memo.ticket) && !self.turn.is_multiple_of(PASS_ON)).then_some(memo)
    }

    /// A full table takes no more until a sweep has made room.
    pub(super) fn remember(&mut self, memo: Memo<T>) {
        let (hash, has_room) = (memo.ticket.hash, self.memos.len() < CAPACITY);
        match self
            .memos
            .find_mut(spread(hash), |it| it.is(hash, memo.reader))
        {
            Some(earlier) => *earlier = memo,
            None if has_room => _ = self.memos.insert_unique(spread(hash), memo, Memo::place),
            None => {}
        }
    }

    pub(super) fn sweep(&mut self, generations: &Generations, now: Glance) {
        self.memos
            .retain(|memo| now < memo.until && generations.is_current(memo.ticket));
        if self.memos.len() < self.memos.capacity() / 4 || self.memos.capacity() > CAPACITY {
            self.memos.shrink_to_fit(Memo::place);
        }
    }
}

impl<T> Memo<T> {
    #[inline]
    fn is(&self, hash: u32, reader: u64) -> bool {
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
