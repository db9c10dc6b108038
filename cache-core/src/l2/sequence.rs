//! Finds the gaps in the numbered broadcasts of a namespace.

use crate::store::Position;

/// How a position relates to those heard before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    InOrder,
    /// Nothing was heard before, so whatever was loaded until now went unguarded.
    First,
    /// A broadcast was lost, or the store has started over.
    Gap,
}

#[derive(Default)]
pub(super) struct Sequence(Option<Heard>);

#[derive(Clone, Copy)]
struct Heard {
    latest: Position,
    /// Where this instance picked up the sequence. Earlier events may still be on their way.
    picked_up: u64,
}

impl Sequence {
    pub(super) fn latest(&self) -> Option<Position> {
        Some(self.0?.latest)
    }

    pub(super) fn broadcast(&mut self, position: Position) -> Step {
        self.advance(position, 1)
    }

    pub(super) fn echo(&mut self, position: Position) -> Step {
        self.advance(position, 0)
    }

    /// The reply to a heartbeat does not keep order with broadcasts, so only its epoch tells.
    pub(super) fn epoch(&mut self, position: Position) -> Step {
        match self.0 {
            Some(heard) if heard.latest.epoch == position.epoch => Step::InOrder,
            _ => self.pick_up(position),
        }
    }

    fn advance(&mut self, position: Position, by: u64) -> Step {
        match &mut self.0 {
            Some(heard) if heard.latest.epoch == position.epoch => {
                if position.count == heard.latest.count.wrapping_add(by) {
                    heard.latest = position;
                } else if position != heard.latest && position.count > heard.picked_up {
                    return self.pick_up(position);
                }
                Step::InOrder
            }
            _ => self.pick_up(position),
        }
    }

    fn pick_up(&mut self, position: Position) -> Step {
        let heard = Heard {
            latest: position,
            picked_up: position.count,
        };
        self.0.replace(heard).map_or(Step::First, |_| Step::Gap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(epoch: u64, count: u64) -> Position {
        Position { epoch, count }
    }

    #[test]
    fn a_lost_broadcast_shows_at_the_next_broadcast_or_echo() {
        let mut sequence = Sequence::default();
        assert_eq!(sequence.epoch(at(1, 10)), Step::First);
        assert_eq!(sequence.broadcast(at(1, 11)), Step::InOrder);
        assert_eq!(sequence.echo(at(1, 11)), Step::InOrder);
        assert_eq!(sequence.broadcast(at(1, 13)), Step::Gap);
        assert_eq!(sequence.echo(at(1, 14)), Step::Gap);
        assert_eq!(sequence.broadcast(at(1, 15)), Step::InOrder);
    }

    #[test]
    fn events_that_a_heartbeat_overtook_are_no_gap() {
        let mut sequence = Sequence::default();
        sequence.epoch(at(1, 10));
        assert_eq!(sequence.broadcast(at(1, 9)), Step::InOrder);
        assert_eq!(sequence.echo(at(1, 10)), Step::InOrder);
        assert_eq!(sequence.epoch(at(1, 12)), Step::InOrder);
        assert_eq!(sequence.broadcast(at(1, 11)), Step::InOrder);
    }

    #[test]
    fn a_new_epoch_or_a_count_that_goes_back_is_a_gap() {
        let mut sequence = Sequence::default();
        sequence.epoch(at(1, 0));
        for count in 1..=3 {
            sequence.broadcast(at(1, count));
        }
        assert_eq!(sequence.echo(at(1, 2)), Step::Gap);
        assert_eq!(sequence.broadcast(at(2, 3)), Step::Gap);
    }
}
