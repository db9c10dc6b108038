//! Where a full L1 keeps a key until it is asked for a second time.
//!
//! Most keys that miss are never read again, and offering each to moka is the largest cost of a miss. So
//! a new entry waits in a short queue, and goes on to moka only if it is read there. A key that was
//! dropped from the queue is remembered, and goes straight to moka at its next miss.

use std::collections::VecDeque;

use foldhash::HashMap;

/// The most keys that are remembered.
const MAX_MARKS: u64 = 1 << 20;

/// Its items are named by the hashes of their keys.
pub(super) struct Probation<T> {
    /// Oldest first. An item that is removed leaves its place, and its weight, until that comes up.
    queue: VecDeque<Place<T>>,
    /// The position of each item, counting those that have left the queue.
    positions: HashMap<u64, usize>,
    left: usize,
    weight: u64,
    capacity: u64,
    /// A few bits of the hash of each key that has come lately, at an index that the others give.
    marks: Vec<u16>,
    mark_count: usize,
}

pub(super) struct Place<T> {
    pub(super) hash: u64,
    pub(super) item: Option<T>,
    pub(super) was_read: bool,
    weight: u32,
}

impl<T> Probation<T> {
    /// It holds items up to a weight of `capacity`, and remembers about `keys` keys.
    pub(super) fn new(capacity: u64, keys: u64) -> Self {
        Self {
            queue: VecDeque::new(),
            positions: HashMap::default(),
            left: 0,
            weight: 0,
            capacity,
            marks: Vec::new(),
            mark_count: usize::try_from(keys.clamp(1, MAX_MARKS)).unwrap_or(1),
        }
    }

    pub(super) fn read(&mut self, hash: u64) -> Option<&T> {
        let place = self.place(hash)?;
        place.was_read = true;
        place.item.as_ref()
    }

    pub(super) fn peek(&mut self, hash: u64) -> Option<&T> {
        self.place(hash)?.item.as_ref()
    }

    pub(super) fn remove(&mut self, hash: u64) -> Option<T> {
        let position = self.positions.remove(&hash)?;
        self.queue
            .get_mut(position.wrapping_sub(self.left))?
            .item
            .take()
    }

    /// Adds an item whose key has none here. It gives the item back if that needs no probation, since its
    /// key has come before, or if it is too heavy.
    pub(super) fn push(&mut self, hash: u64, item: T, weight: u32) -> Result<(), T> {
        if u64::from(weight) > self.capacity || self.has_come_before(hash) {
            return Err(item);
        }
        self.positions
            .insert(hash, self.left.wrapping_add(self.queue.len()));
        self.queue.push_back(Place {
            hash,
            item: Some(item),
            was_read: false,
            weight,
        });
        self.weight += u64::from(weight);
        Ok(())
    }

    /// Takes the oldest place, for as long as the queue is too heavy.
    pub(super) fn pop_surplus(&mut self) -> Option<Place<T>> {
        (self.weight > self.capacity).then_some(())?;
        let place = self.queue.pop_front()?;
        (self.left, self.weight) = (
            self.left.wrapping_add(1),
            self.weight - u64::from(place.weight),
        );
        if place.item.is_some() {
            self.positions.remove(&place.hash);
        }
        Some(place)
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = T> {
        self.positions.clear();
        self.weight = 0;
        self.queue.drain(..).filter_map(|place| place.item)
    }

    pub(super) fn items(&self) -> impl Iterator<Item = &T> {
        self.queue.iter().filter_map(|place| place.item.as_ref())
    }

    pub(super) fn len(&self) -> usize {
        self.positions.len()
    }

    fn place(&mut self, hash: u64) -> Option<&mut Place<T>> {
        self.queue
            .get_mut(self.positions.get(&hash)?.wrapping_sub(self.left))
    }

    /// It also remembers the key.
    #[expect(clippy::cast_possible_truncation, reason = "any part of a hash is one")]
    fn has_come_before(&mut self, hash: u64) -> bool {
        self.marks.resize(self.mark_count, 0);
        let mark = (hash >> 48) as u16;
        std::mem::replace(&mut self.marks[hash as usize % self.mark_count], mark) == mark
    }
}
