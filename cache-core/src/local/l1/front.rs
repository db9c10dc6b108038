//! One thread's memory of what moka has answered, since moka's own `get` writes to shared state.
//!
//! A slot notes its key's generation *before* it asks moka, and a removal raises the generation
//! *after* moka has let go. So once a removal has returned, no slot that predates it is current.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::AtomicU32;

const WAYS: usize = 4;
const FEWEST_SETS: usize = 4;
/// At 64 bytes a set, this is 256 KiB.
const MOST_SETS: usize = 4096;

/// One hit in this many goes on to moka, so that it knows what is popular.
const PASS_ON: u8 = 32;
/// A full set takes one newcomer in this many, which favours the keys that come often.
const REPLACE: u8 = 8;

/// Counts removals. Keys share the counts by their hash.
pub(super) struct Generations(Box<[AtomicU32]>);

impl Generations {
    pub(super) fn new(stripes: usize) -> Self {
        let stripes = 0..stripes.next_power_of_two();
        Self(stripes.map(|_| AtomicU32::new(0)).collect())
    }

    /// Runs `remove`, and then outdates every slot for the key.
    pub(super) fn retire(&self, hash: u32, remove: impl FnOnce()) {
        remove();
        self.stripe(hash).fetch_add(1, Ordering::Release);
    }

    pub(super) fn retire_all(&self) {
        for stripe in &self.0 {
            stripe.fetch_add(1, Ordering::Release);
        }
    }

    #[inline]
    fn of(&self, hash: u32) -> u32 {
        self.stripe(hash).load(Ordering::Acquire)
    }

    #[inline]
    fn stripe(&self, hash: u32) -> &AtomicU32 {
        &self.0[(hash >> 16) as usize & (self.0.len() - 1)]
    }
}

pub(super) struct Front<T> {
    sets: Vec<Set<T>>,
    len: usize,
    turn: u8,
}

#[repr(align(64))]
struct Set<T>([Option<Slot<T>>; WAYS]);

struct Slot<T> {
    hash: u32,
    generation: u32,
    item: Arc<T>,
}

impl<T> Default for Front<T> {
    fn default() -> Self {
        Self {
            sets: Vec::new(),
            len: 0,
            turn: 0,
        }
    }
}

impl<T> Front<T> {
    /// Shows `view` what `fetch` would give.
    #[inline]
    pub(super) fn with<R>(
        &mut self,
        generations: &Generations,
        hash: u32,
        is_wanted: impl Fn(&T) -> bool,
        fetch: impl FnOnce() -> Option<Arc<T>>,
        view: impl FnOnce(&Arc<T>) -> R,
    ) -> Option<R> {
        let generation = generations.of(hash);
        self.turn = self.turn.wrapping_add(1);
        let mut fetched = None;
        let item = match self.find(hash) {
            Some(slot)
                if slot.generation == generation
                    && !self.turn.is_multiple_of(PASS_ON)
                    && is_wanted(&slot.item) =>
            {
                &slot.item
            }
            _ => fetched.insert(fetch()?),
        };
        let viewed = view(item);
        if let Some(item) = fetched {
            self.keep(Slot {
                hash,
                generation,
                item,
            });
        }
        Some(viewed)
    }

    /// Lets go of what may have been removed.
    pub(super) fn sweep(&mut self, generations: &Generations) {
        for way in self.sets.iter_mut().flat_map(|set| &mut set.0) {
            let outdated = way.take_if(|slot| slot.generation != generations.of(slot.hash));
            self.len -= usize::from(outdated.is_some());
        }
        if self.len == 0 {
            self.sets = Vec::new();
        }
    }

    #[inline]
    fn find(&self, hash: u32) -> Option<&Slot<T>> {
        let set = self.sets.get(self.index(hash))?;
        // Without an early exit there is no branch to mispredict.
        let matches = |way: &Option<Slot<T>>| way.as_ref().is_some_and(|slot| slot.hash == hash);
        let ways = (0..WAYS).map(|way| u8::from(matches(&set.0[way])) << way);
        set.0
            .get(ways.sum::<u8>().trailing_zeros() as usize)?
            .as_ref()
    }

    #[inline(never)]
    fn keep(&mut self, slot: Slot<T>) {
        if self.sets.len() < MOST_SETS && 2 * self.len >= WAYS * self.sets.len() {
            self.grow();
        }
        let index = self.index(slot.hash);
        let ways = &mut self.sets[index].0;
        let own = |way: &Option<Slot<T>>| way.as_ref().is_some_and(|it| it.hash == slot.hash);
        let way = (ways.iter().position(own))
            .or_else(|| ways.iter().position(Option::is_none))
            .or_else(|| (fastrand::u8(..REPLACE) == 0).then(|| fastrand::usize(..WAYS)));
        if let Some(way) = way {
            self.len += usize::from(ways[way].replace(slot).is_none());
        }
    }

    fn grow(&mut self) {
        let sets = (0..FEWEST_SETS.max(2 * self.sets.len())).map(|_| Set([const { None }; WAYS]));
        let old = std::mem::replace(&mut self.sets, sets.collect());
        self.len = 0;
        for slot in old.into_iter().flat_map(|set| set.0).flatten() {
            self.keep(slot);
        }
    }

    #[inline]
    fn index(&self, hash: u32) -> usize {
        hash as usize & self.sets.len().wrapping_sub(1)
    }
}
