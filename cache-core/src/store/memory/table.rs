//! A map that is bounded in bytes and reclaims what has expired, with no task of its own.

use std::hash::Hash;

use indexmap::IndexMap;

use crate::runtime::Now;

/// What a row costs besides its name and its content.
const ROW_BYTES: usize = 160;

/// Something that a [`Table`] holds.
pub(super) trait Expiring {
    /// The bytes that it keeps on the heap.
    fn size(&self) -> usize;

    /// Drops whatever has expired, and says whether anything is left.
    fn age(&mut self, now: Now) -> bool;
}

struct Row<V> {
    value: V,
    name_bytes: usize,
    /// Spares the row once when room is needed.
    used: bool,
}

impl<V: Expiring> Row<V> {
    fn weight(&self) -> usize {
        ROW_BYTES + self.name_bytes + self.value.size()
    }
}

/// Rows are visited by index, so no choice depends on a hash.
pub(super) struct Table<K, V> {
    rows: IndexMap<K, Row<V>>,
    bytes: usize,
    max_bytes: usize,
    sweeper: usize,
    evictor: usize,
}

impl<K: Hash + Eq, V: Expiring> Table<K, V> {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            rows: IndexMap::new(),
            bytes: 0,
            max_bytes,
            sweeper: 0,
            evictor: 0,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether a row with this much name and content can be held at all.
    pub(super) fn fits(&self, bytes: usize) -> bool {
        ROW_BYTES + bytes <= self.max_bytes
    }

    /// Shows `change` what has not expired under `name`, and keeps what it leaves there.
    pub(super) fn update<R>(
        &mut self,
        name: K,
        name_bytes: usize,
        now: Now,
        change: impl FnOnce(&mut Option<V>) -> R,
    ) -> R {
        let index = self.rows.get_index_of(&name);
        let mut value = index.and_then(|index| self.remove_at(index));
        value.take_if(|value| !value.age(now));
        let result = change(&mut value);
        value.take_if(|value| !value.age(now));
        if let Some(value) = value {
            let row = Row {
                value,
                name_bytes,
                used: true,
            };
            self.make_room(row.weight(), now);
            self.bytes += row.weight();
            let (last, _) = self.rows.insert_full(name, row);
            // Back in its place, the row neither dodges the two cursors nor shields another.
            self.rows
                .swap_indices(index.unwrap_or(last).min(last), last);
        }
        // Two rows for each one that is added: the dead cannot outgrow the living.
        self.sweep(2, now);
        result
    }

    /// Reclaims what has expired among the next `rows` rows.
    pub(super) fn sweep(&mut self, rows: usize, now: Now) {
        for _ in 0..rows.min(self.rows.len()) {
            self.sweeper %= self.rows.len();
            if self.age_at(self.sweeper, now) {
                self.sweeper += 1;
            }
        }
    }

    pub(super) fn names(&self, wanted: impl Fn(&K) -> bool) -> Vec<K>
    where
        K: Clone,
    {
        self.rows.keys().filter(|it| wanted(it)).cloned().collect()
    }

    pub(super) fn clear(&mut self) {
        self.rows.clear();
        self.bytes = 0;
    }

    fn make_room(&mut self, weight: usize, now: Now) {
        while self.bytes + weight > self.max_bytes && !self.rows.is_empty() {
            let index = self.evictor % self.rows.len();
            if self.age_at(index, now) && !std::mem::take(&mut self.rows[index].used) {
                self.remove_at(index);
            }
            self.evictor = index + 1;
        }
    }

    /// Says whether the row is still there.
    fn age_at(&mut self, index: usize, now: Now) -> bool {
        let row = &mut self.rows[index];
        self.bytes -= row.weight();
        let alive = row.value.age(now);
        self.bytes += row.weight();
        if !alive {
            self.remove_at(index);
        }
        alive
    }

    fn remove_at(&mut self, index: usize) -> Option<V> {
        let (_, row) = self.rows.swap_remove_index(index)?;
        self.bytes -= row.weight();
        Some(row.value)
    }
}
