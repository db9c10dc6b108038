//! The latest invalidations, for work that could not watch its key or tags from the start.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use parking_lot::Mutex;

use crate::runtime::MonoTime;
use crate::store::Target;

const CAPACITY: usize = 16_384;

/// A place in the journal.
#[derive(Clone, Copy, Default)]
pub(crate) struct JournalPosition(u64);

/// Tells a write's own lines from those of others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    /// The write on this instance that began at this tick.
    Write(MonoTime),
    Other,
}

#[derive(Default)]
pub(crate) struct Journal {
    hasher: foldhash::quality::RandomState,
    lines: Mutex<Lines>,
}

#[derive(Default)]
struct Lines {
    kept: VecDeque<(u64, Author)>,
    /// How many lines came before those.
    forgotten: u64,
}

impl Journal {
    pub(crate) fn mark(&self) -> JournalPosition {
        let lines = self.lines.lock();
        JournalPosition(lines.forgotten + lines.kept.len() as u64)
    }

    pub(crate) fn record(&self, target: &Target, author: Author) {
        let hash = self.hasher.hash_one(target);
        let mut lines = self.lines.lock();
        if lines.kept.len() == CAPACITY {
            lines.kept.pop_front();
            lines.forgotten += 1;
        }
        lines.kept.push_back((hash, author));
    }

    /// Anything may have been invalidated.
    pub(crate) fn record_gap(&self) {
        let mut lines = self.lines.lock();
        lines.forgotten += lines.kept.len() as u64 + 1;
        lines.kept.clear();
    }

    /// Whether anyone but `reader` may have invalidated `target` since `mark`.
    pub(crate) fn touched(&self, target: &Target, mark: JournalPosition, reader: Author) -> bool {
        let hash = self.hasher.hash_one(target);
        let lines = self.lines.lock();
        let start = mark.0.checked_sub(lines.forgotten);
        let Some(start) = start.and_then(|start| usize::try_from(start).ok()) else {
            return true;
        };
        let foreign = |author| author == Author::Other || author != reader;
        let mut since = lines.kept.iter().skip(start);
        since.any(|&(line, author)| line == hash && foreign(author))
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
        let mark = journal.mark();
        for number in 1..=CAPACITY {
            journal.record(&key(number), Author::Other);
        }
        assert!(!journal.touched(&key(0), mark, Author::Other));
        journal.record(&key(1), Author::Other);
        assert!(journal.touched(&key(0), mark, Author::Other));

        let mark = journal.mark();
        journal.record_gap();
        assert!(journal.touched(&key(0), mark, Author::Other));
        assert!(!journal.touched(&key(0), journal.mark(), Author::Other));
    }
}
