//! Decides when the feed stops trying to read on from a position, and takes a new slot past it.

use crate::error::FeedError;
use crate::setup::{Slot, SlotState};
use crate::wire::Lsn;

/// How often in a row the stream may break before it has reached what was the end of the log.
const MAX_ATTEMPTS: u32 = 3;

#[derive(Default)]
pub(super) struct Failures {
    attempts: u32,
    /// A slot that stands here or earlier is of no use.
    given_up_through: Option<Lsn>,
    /// The slot that this instance has cleared for before it could create it.
    cleared_for: Option<Slot>,
}

impl Failures {
    /// The stream has ended with `error`, and the slot stands at `confirmed`. `has_caught_up` says
    /// whether it had first read all the log that there was when it began.
    pub(super) fn note(&mut self, error: &FeedError, confirmed: Lsn, has_caught_up: bool) {
        self.attempts = if has_caught_up { 1 } else { self.attempts + 1 };
        // What the server cannot decode or send now, it cannot the next time either.
        if !error.is_transient() || self.attempts >= MAX_ATTEMPTS {
            self.give_up_through(confirmed);
        }
    }

    pub(super) fn give_up_through(&mut self, position: Lsn) {
        self.given_up_through = Some(position);
    }

    /// True once for a slot that is missing, however many attempts its creation takes.
    pub(super) fn take_early_clear(&mut self, slot: &Slot) -> bool {
        self.cleared_for.replace(slot.clone()).as_ref() != Some(slot)
    }

    /// The fleet has a slot again.
    pub(super) fn forget_early_clear(&mut self) {
        self.cleared_for = None;
    }

    pub(super) fn allow(&self, slot: SlotState) -> bool {
        !slot.is_lost && self.given_up_through.is_none_or(|it| slot.confirmed() > it)
    }
}

#[test]
fn a_stream_that_keeps_breaking_before_it_has_caught_up_is_given_up() {
    let at = |position: u64| {
        let slot = serde_json::json!({"is_lost": false, "is_own": false, "confirmed": position});
        serde_json::from_value::<SlotState>(slot).unwrap()
    };
    let (mut failures, broken) = (Failures::default(), FeedError::network("broken"));
    for has_caught_up in [true, false, true, true, false] {
        failures.note(&broken, Lsn(10), has_caught_up);
        assert!(failures.allow(at(10)));
    }
    failures.note(&broken, Lsn(10), false);
    assert!(!failures.allow(at(10)) && failures.allow(at(11)));
}
