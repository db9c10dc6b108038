//! The latest invalidations, for work that could not watch its key or tags from the start.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use parking_lot::Mutex;

use crate::runtime::MonoTime;
use crate::store::Target;

const CAPACITY: usize = 16_384;

/// How far the journal had come at some time.
#[derive(Clone, Copy, Default)]
pub(crate) struct JournalPosition(u64);

/// Who made an invalidation, so that a write can ignore its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    /// The write on this instance that began at this time.
    Write(MonoTime),
    Other,
}

#[derive(Default)]
pub(crate) struct Journal {
    hasher: foldhash::quality::RandomState,
    records: Mutex<Records>,
}

#[derive(Default)]
struct Records {
    kept: VecDeque<(u64, Author)>,
    /// How many records came before those.
    forgotten: u64,
}

impl Journal {
    pub(crate) fn position(&self) -> JournalPosition {
        let records = self.records.lock();
        JournalPosition(records.forgotten + records.kept.len() as u64)
    }

    pub(crate) fn record(&self, target: &Target, author: Author) {
        let hash = self.hasher.hash_one(target);
        let mut records = self.records.lock();
        if records.kept.len() == CAPACITY {
            records.kept.pop_front();
            records.forgotten += 1;
        }
        records.kept.push_back((hash, author));
    }

    /// Anything may have been invalidated.
    pub(crate) fn record_gap(&self) {
        let mut records = self.records.lock();
        records.forgotten += records.kept.len() as u64 + 1;
        records.kept.clear();
    }

    /// Whether anyone but `reader` may have invalidated `target` since `position`.
    pub(crate) fn touched(
        &self,
        target: &Target,
        position: JournalPosition,
        reader: Author,
    ) -> bool {
        let hash = self.hasher.hash_one(target);
        let records = self.records.lock();
        let start = position.0.checked_sub(records.forgotten);
        let Some(start) = start.and_then(|start| usize::try_from(start).ok()) else {
            return true;
        };
        let foreign = |author| author == Author::Other || author != reader;
        let mut since = records.kept.iter().skip(start);
        since.any(|&(recorded, author)| recorded == hash && foreign(author))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Key;

    fn key(number: usize) -> Target {
        Target::Key(Key::new(format!("c:{number}")))
    }

    #[test]
    fn what_the_journal_has_forgotten_counts_as_touched() {
        let journal = Journal::default();
        let position = journal.position();
        for number in 1..=CAPACITY {
            journal.record(&key(number), Author::Other);
        }
        assert!(!journal.touched(&key(0), position, Author::Other));
        journal.record(&key(1), Author::Other);
        assert!(journal.touched(&key(0), position, Author::Other));

        let position = journal.position();
        journal.record_gap();
        assert!(journal.touched(&key(0), position, Author::Other));
        assert!(!journal.touched(&key(0), journal.position(), Author::Other));
    }
}
