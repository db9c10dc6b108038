//! Draws operations and their luck.

use std::time::Duration;

use fastrand::Rng;

use super::model::{Cache, Cell, Table};
use super::op::{Op, Reader, Writer};
use super::options::Options;
use super::script::{Ending, Script, Transaction};

/// A mix of operations. Shares are in percent.
#[derive(Clone, Debug)]
pub struct Workload {
    rows: u8,
    caches: Vec<Cache>,
    writers: Vec<Writer>,
    /// They make up to two fifths of the reads.
    special_readers: Vec<Reader>,
    writes: u8,
    deletes: u8,
    transactions: u8,
    failures: u8,
    cancellations: u8,
    /// The longest that a body usually takes on either side of the origin, in milliseconds.
    body_millis: u64,
    /// Bodies that outlast a claim's TTL and a lease.
    crawlers: u8,
}

impl Workload {
    /// Every operation, in moderate shares.
    #[must_use]
    pub fn broad(rows: u8) -> Self {
        Self {
            rows,
            caches: Cache::ALL.into(),
            writers: Writer::ALL.into(),
            special_readers: Vec::new(),
            writes: 20,
            deletes: 12,
            transactions: 15,
            failures: 6,
            cancellations: 6,
            body_millis: 15,
            crawlers: 0,
        }
    }

    /// Adds every other way to read. A forced refresh sweeps stale entries away, so a mix with
    /// them finds less of the rest.
    #[must_use]
    pub fn with_special_readers(mut self) -> Self {
        self.special_readers = Reader::SPECIAL.into();
        self
    }

    /// A few operations in extreme shares. A race needs the same few to meet again and again,
    /// which they seldom do in a broad mix.
    pub fn narrow(rows: u8, options: &Options, rng: &mut Rng) -> Self {
        // Only items have row versions.
        let (table, caches) = match rng.u8(..if options.row_versions { 3 } else { 5 }) {
            0 | 1 => (Some(Table::Items), vec![Cache::Items]),
            2 | 3 => (Some(Table::Roles), vec![Cache::Roles, Cache::Can]),
            _ => (None, Cache::ALL.into()),
        };
        let mut writers = Vec::from(Writer::ALL);
        writers.retain(|writer| table.is_none() || writer.table().is_none_or(|t| Some(t) == table));
        writers.retain(|writer| writer.holds_off() || !options.lagging_replica);
        rng.shuffle(&mut writers);
        if options.row_versions && !options.lagging_replica && rng.bool() {
            // Only a plain put can bring an older version.
            writers.sort_by_key(|writer| !writer.is_plain_put());
        }
        writers.truncate(rng.usize(1..=4));
        let mut special_readers = Vec::from(Reader::SPECIAL);
        rng.shuffle(&mut special_readers);
        special_readers.truncate(pick(rng, &[0, 0, 2, 3, 4]));
        Self {
            rows,
            caches,
            writers,
            special_readers,
            deletes: pick(rng, &[12, 12, 50]),
            transactions: pick(rng, &[0, 0, 30, 70]),
            writes: pick(rng, &[3, 10, 25, 50]),
            failures: pick(rng, &[0, 0, 10, 30]),
            cancellations: pick(rng, &[0, 0, 10, 30]),
            body_millis: pick(rng, &[0, 5, 30, 300]),
            crawlers: pick(rng, &[0, 0, 0, 8]),
        }
    }

    /// The cells that its reads may ask for.
    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        let of_row = |id| self.caches.iter().map(move |&cache| Cell { cache, id });
        (0..self.rows).flat_map(of_row)
    }

    /// A read or a write.
    pub fn op(&self, rng: &mut Rng) -> Op {
        let id = rng.u8(..self.rows);
        if chance(rng, self.writes) {
            Op::Write(pick(rng, &self.writers), id)
        } else {
            self.read(id, rng)
        }
    }

    /// A read of one of the cells with this id.
    pub fn read(&self, id: u8, rng: &mut Rng) -> Op {
        let cache = pick(rng, &self.caches);
        let reader = match rng.u8(..10) {
            0 => Reader::Peek,
            1..3 => Reader::Handle,
            3..7 => *rng.choice(&self.special_readers).unwrap_or(&Reader::Macro),
            _ => Reader::Macro,
        };
        let reader = if reader.can_read(cache) {
            reader
        } else {
            Reader::Macro
        };
        Op::Read(reader, Cell { cache, id })
    }

    /// The luck of a call.
    pub fn script(&self, rng: &mut Rng) -> Script {
        let failures = [Ending::FailsEarly, Ending::FailsLate, Ending::Panics];
        let after = if chance(rng, self.crawlers) {
            Duration::from_millis(rng.u64(1_000..6_000))
        } else {
            up_to(rng, self.body_millis)
        };
        Script {
            before: up_to(rng, self.body_millis),
            after,
            ending: if chance(rng, self.failures) {
                pick(rng, &failures)
            } else {
                Ending::Succeeds
            },
            deletes: chance(rng, self.deletes),
            cancel_after: chance(rng, self.cancellations)
                .then(|| up_to(rng, 2 * self.body_millis + 10)),
            late_commit: rng.bool().then(|| {
                let latest = pick(rng, &[900, 900, 900, 5_000]);
                up_to(rng, latest)
            }),
            transaction: chance(rng, self.transactions).then(|| {
                if chance(rng, 25) {
                    Transaction::RollsBack
                } else {
                    Transaction::Commits
                }
            }),
        }
    }
}

pub(super) fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}

pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Whole milliseconds, which is what tokio's timers tell apart. Short spans are the likelier.
pub(super) fn up_to(rng: &mut Rng, millis: u64) -> Duration {
    let limit = if rng.bool() { millis } else { millis / 4 };
    Duration::from_millis(rng.u64(..=limit))
}
