//! Where L1 keeps a key until it is asked for a second time.
//!
//! Most keys that miss are never read again, and a key that is written often is soon evicted again. To
//! offer such a key to moka would be the largest cost of its miss. So a new entry waits in a queue, and
//! goes on to moka only if it is read there, or if its key has been through the queue before.

use std::collections::VecDeque;

use foldhash::HashMap;

/// The most keys that are remembered after they have left the queue.
const MAX_MARKS: u64 = 1 << 20;

/// Its items are named by the hashes of their keys.
pub(super) struct Probation<T> {
    /// Oldest first. An item that is removed leaves a gap, until that comes up.
    queue: VecDeque<Option<Place<T>>>,
    /// The position of each item, counting those that have left the queue.
    positions: HashMap<u64, usize>,
    left: usize,
    weight: u64,
    /// A few bits of the hash of each key that has left lately, at an index that the other bits give.
    marks: Vec<u16>,
    mark_count: usize,
}

pub(super) struct Place<T> {
    pub(super) hash: u64,
    pub(super) item: T,
    pub(super) weight: u32,
    pub(super) reads: u8,
}

impl<T> Probation<T> {
    /// It remembers about `keys` keys.
    pub(super) fn new(keys: u64) -> Self {
        Self {
            queue: VecDeque::new(),
            positions: HashMap::default(),
            left: 0,
            weight: 0,
            marks: Vec::new(),
            mark_count: usize::try_from(keys.clamp(1, MAX_MARKS)).unwrap_or(1),
        }
    }

    pub(super) fn get(&mut self, hash: u64) -> Option<&mut Place<T>> {
        let index = self.positions.get(&hash)?.wrapping_sub(self.left);
        self.queue.get_mut(index)?.as_mut()
    }

    pub(super) fn remove(&mut self, hash: u64) -> Option<Place<T>> {
        let index = self.positions.remove(&hash)?.wrapping_sub(self.left);
        let place = self.queue.get_mut(index)?.take()?;
        self.weight -= u64::from(place.weight);
        Some(place)
    }

    /// Adds an item whose key has none here.
    pub(super) fn push(&mut self, place: Place<T>) {
        self.positions
            .insert(place.hash, self.left.wrapping_add(self.queue.len()));
        self.weight += u64::from(place.weight);
        self.queue.push_back(Some(place));
    }

    /// Takes the oldest place, which gives `None` if it is a gap.
    pub(super) fn pop(&mut self) -> Option<Place<T>> {
        let place = self.queue.pop_front()?;
        self.left = self.left.wrapping_add(1);
        let place = place?;
        self.positions.remove(&place.hash);
        self.weight -= u64::from(place.weight);
        Some(place)
    }

    /// Whether the key has left the queue lately. It also remembers that it has now.
    #[expect(clippy::cast_possible_truncation, reason = "any part of a hash is one")]
    pub(super) fn has_left_before(&mut self, hash: u64) -> bool {
        self.marks.resize(self.mark_count, 0);
        let mark = (hash >> 48) as u16;
        std::mem::replace(&mut self.marks[hash as usize % self.mark_count], mark) == mark
    }

    pub(super) fn is_mostly_gaps(&self) -> bool {
        self.queue.len() > 2 * self.positions.len()
    }

    /// Gives back the memory of a queue that was much longer.
    pub(super) fn shrink(&mut self) {
        if self.queue.len() < self.queue.capacity() / 4 {
            self.queue.shrink_to_fit();
            self.positions.shrink_to_fit();
        }
    }

    /// The positions of the places that are in the queue now.
    pub(super) fn span(&self) -> impl Iterator<Item = usize> + use<T> {
        let left = self.left;
        (0..self.queue.len()).map(move |index| left.wrapping_add(index))
    }

    pub(super) fn at(&self, position: usize) -> Option<&T> {
        let place = self.queue.get(position.wrapping_sub(self.left))?;
        place.as_ref().map(|it| &it.item)
    }

    pub(super) fn len(&self) -> usize {
        self.positions.len()
    }

    pub(super) fn weight(&self) -> u64 {
        self.weight
    }
}
