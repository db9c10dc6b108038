//! A map that is bounded in bytes and reclaims what has expired, with no task of its own.

use std::hash::Hash;

use indexmap::IndexMap;

use crate::runtime::Now;

/// The estimated overhead of a row, besides its name and its content.
const ROW_BYTES: usize = 160;

/// Something that a [`Table`] holds.
pub(super) trait Expiring: Default {
    /// The bytes that it keeps on the heap.
    fn size(&self) -> usize;

    /// Drops whatever has expired, and says whether anything is left.
    fn expire(&mut self, now: Now) -> bool;
}

struct Row<V> {
    value: V,
    name_bytes: usize,
    /// Set on each access. Eviction clears it and skips the row once, as in the CLOCK algorithm.
    used: bool,
}

impl<V: Expiring> Row<V> {
    fn weight(&self) -> usize {
        ROW_BYTES + self.name_bytes + self.value.size()
    }
}

/// Rows are visited by index, so which one is evicted does not vary with the hasher's seed.
pub(super) struct Table<K, V> {
    rows: IndexMap<K, Row<V>>,
    bytes: usize,
    max_bytes: usize,
    /// The next row to check for expiry.
    sweep_cursor: usize,
    /// The next row to consider for eviction.
    evict_cursor: usize,
}

impl<K: Hash + Eq, V: Expiring> Table<K, V> {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            rows: IndexMap::new(),
            bytes: 0,
            max_bytes,
            sweep_cursor: 0,
            evict_cursor: 0,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether a row with this much name and content can be held at all.
    pub(super) fn fits(&self, bytes: usize) -> bool {
        ROW_BYTES + bytes <= self.max_bytes
    }

    /// Calls `change` on the unexpired value under `name`, or on an empty one. Keeps the result
    /// unless it is empty.
    pub(super) fn update<R>(
        &mut self,
        name: K,
        name_bytes: usize,
        now: Now,
        change: impl FnOnce(&mut V, Now) -> R,
    ) -> R {
        let index = self.rows.get_index_of(&name);
        let mut value = index.and_then(|it| self.remove_at(it)).unwrap_or_default();
        value.expire(now);
        let result = change(&mut value, now);
        if value.expire(now) {
            let row = Row {
                value,
                name_bytes,
                used: true,
            };
            self.make_room(row.weight(), now);
            self.bytes += row.weight();
            let (last, _) = self.rows.insert_full(name, row);
            // Restores the order of the rows, so that the two cursors skip none of them.
            self.rows
                .swap_indices(index.unwrap_or(last).min(last), last);
        }
        // Checks two rows for each one that may be added, so that expired rows cannot pile up.
        self.sweep(2, now);
        result
    }

    /// Reclaims what has expired among the next `rows` rows.
    pub(super) fn sweep(&mut self, rows: usize, now: Now) {
        for _ in 0..rows.min(self.rows.len()) {
            self.sweep_cursor %= self.rows.len();
            if self.expire_at(self.sweep_cursor, now) {
                self.sweep_cursor += 1;
            }
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &K> {
        self.rows.keys()
    }

    pub(super) fn clear(&mut self) {
        self.rows.clear();
        self.bytes = 0;
    }

    fn make_room(&mut self, weight: usize, now: Now) {
        while self.bytes + weight > self.max_bytes && !self.rows.is_empty() {
            let index = self.evict_cursor % self.rows.len();
            if self.expire_at(index, now) && !std::mem::take(&mut self.rows[index].used) {
                self.remove_at(index);
            }
            self.evict_cursor = index + 1;
        }
    }

    /// Drops what has expired in a row, and the row itself if it is then empty. True if it remains.
    fn expire_at(&mut self, index: usize, now: Now) -> bool {
        let row = &mut self.rows[index];
        self.bytes -= row.weight();
        let alive = row.value.expire(now);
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
