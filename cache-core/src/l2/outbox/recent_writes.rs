//! The writes that this instance has lately sent or heard, to make again those that a failover loses.

use std::collections::VecDeque;

use super::queue::memory_of;
use crate::store::{Invalidation, Position};

/// About 20,000 keys.
const MAX_BYTES: usize = 4 << 20;
const MAX_EPOCHS: usize = 8;

#[derive(Default)]
pub(super) struct RecentWrites {
    writes: VecDeque<(Position, Vec<Invalidation>)>,
    bytes: usize,
    /// For each recent epoch, the write after which none is missing here but the very latest.
    complete_after: VecDeque<Position>,
}

impl RecentWrites {
    pub(super) fn push(&mut self, position: Position, invalidations: Vec<Invalidation>) {
        self.bytes += invalidations.iter().map(memory_of).sum::<usize>();
        self.writes.push_back((position, invalidations));
        while self.bytes > MAX_BYTES
            && let Some((oldest, dropped)) = self.writes.pop_front()
        {
            self.bytes -= dropped.iter().map(memory_of).sum::<usize>();
            self.may_lack_up_to(oldest);
        }
    }

    /// Notes that writes up to `position` were missed or forgotten, or came before this instance did.
    pub(super) fn may_lack_up_to(&mut self, position: Position) {
        let mut epochs = self.complete_after.iter_mut();
        if let Some(known) = epochs.find(|it| it.epoch == position.epoch) {
            known.count = known.count.max(position.count);
        } else {
            self.complete_after.truncate(MAX_EPOCHS - 1);
            self.complete_after.push_front(position);
        }
    }

    /// The invalidations of `kept`'s epoch that came after it. `None` if some are not known.
    pub(super) fn after(&self, kept: Position) -> Option<Vec<Invalidation>> {
        let is_later = |it: &Position| it.epoch == kept.epoch && it.count > kept.count;
        let known = self.complete_after.iter().find(|it| it.epoch == kept.epoch);
        known.filter(|it| !is_later(it))?;
        let later = self.writes.iter().filter(|(at, _)| is_later(at));
        Some(later.flat_map(|(_, it)| it).cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Key;

    fn evict(count: u64) -> Vec<Invalidation> {
        vec![Invalidation::evict_key(&Key::new(format!("rows:{count}")))]
    }

    #[test]
    fn it_gives_what_came_later_or_says_that_it_cannot_tell() {
        let (mut recent, at) = (RecentWrites::default(), |count| Position::new(1, count));
        recent.may_lack_up_to(at(10));
        for count in 11..=12 {
            recent.push(at(count), evict(count));
        }
        assert_eq!(recent.after(at(11)), Some(evict(12)));
        assert_eq!(recent.after(at(12)), Some(Vec::new()));
        assert_eq!(recent.after(at(9)), None);
        assert_eq!(recent.after(Position::new(2, 11)), None);

        for count in 13..=100_000 {
            recent.push(at(count), evict(count));
        }
        assert!(recent.bytes <= MAX_BYTES);
        assert_eq!(recent.after(at(11)), None);
        assert_eq!(recent.after(at(99_999)), Some(evict(100_000)));
    }
}
