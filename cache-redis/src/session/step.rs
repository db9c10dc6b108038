//! What a session asks of Redis: steps on single keys, and the broadcast of a write.

use std::time::Duration;

use cache_core::store::{Claim, Group, Guard, Intent, Invalidation, Key, Receipt, Record, Token};
use smallvec::{SmallVec, smallvec};

use crate::connection::Reply;

/// Steps that must run in one script, or one read.
pub(super) struct Request {
    pub(super) steps: SmallVec<[Step; 1]>,
    /// What to tell the fleet after them.
    pub(super) broadcast: Option<Vec<Invalidation>>,
}

/// What Redis says to a [`Request`].
pub(super) struct Answer {
    /// One for each step.
    pub(super) replies: SmallVec<[Reply; 1]>,
    /// That of the broadcast, with nothing in `stored`.
    pub(super) receipt: Option<Receipt>,
}

#[derive(Clone)]
pub(super) enum Step {
    Slot(Key, SlotStep),
    Stamp(Group, StampStep),
}

#[derive(Clone)]
pub(super) enum SlotStep {
    Read,
    /// Of this many bytes.
    ReadStart(usize),
    Claim(Claim),
    Fill(Token, Record),
    Put(Guard, Record),
    Release(Token),
    Renew(Token, Duration),
    Touch(Duration),
    Trim(usize),
    Purge,
    HoldOff(Duration),
    Evict,
}

#[derive(Clone, Copy)]
pub(super) enum StampStep {
    /// The stamp then lasts this long.
    Read(Duration),
    Purge,
    /// With the length of its hold-off, which may be zero.
    Evict(Duration),
}

impl Step {
    /// Its place in a script, and its name there. Those that may take memory come first, and a
    /// claim comes after the steps that could give it an entry.
    pub(super) fn kind(&self) -> (u8, &'static str) {
        match self {
            Self::Slot(_, step) => match step {
                SlotStep::Read => (0, "read"),
                SlotStep::Fill(..) => (1, "fill"),
                SlotStep::Put(Guard::Token(_), _) => (2, "put"),
                SlotStep::Put(Guard::Before(_), _) => (3, "put_before"),
                SlotStep::Purge => (4, "purge"),
                SlotStep::Claim(claim) => match claim.intent {
                    Intent::Put => (5, "begin_put"),
                    Intent::Load { seen: None, .. } => (6, "load"),
                    Intent::Load { .. } => (7, "reload"),
                },
                SlotStep::ReadStart(_) => (8, "read_start"),
                SlotStep::Release(_) => (11, "release"),
                SlotStep::Renew(..) => (12, "renew"),
                SlotStep::Touch(_) => (13, "touch"),
                SlotStep::Trim(_) => (14, "trim"),
                SlotStep::HoldOff(_) => (15, "hold_off"),
                SlotStep::Evict => (16, "evict"),
            },
            Self::Stamp(_, StampStep::Purge) => (9, "purge_stamp"),
            Self::Stamp(_, StampStep::Read(_)) => (10, "stamp"),
            Self::Stamp(_, StampStep::Evict(_)) => (17, "evict_stamp"),
        }
    }

    /// Whether it is part of a write, which a failover must not lose unnoticed.
    pub(super) fn is_write(&self) -> bool {
        use SlotStep::{Evict, HoldOff, Purge, Put};
        matches!(
            self,
            Self::Slot(_, Put(..) | Purge | HoldOff(_) | Evict)
                | Self::Stamp(_, StampStep::Purge | StampStep::Evict(_))
        )
    }
}

impl Request {
    pub(super) fn on_slot(key: &Key, step: SlotStep) -> Self {
        Self {
            steps: smallvec![Step::Slot(key.clone(), step)],
            broadcast: None,
        }
    }

    /// Whether MGET answers it, and not the script.
    pub(super) fn is_read(&self) -> bool {
        matches!(self.steps[..], [Step::Slot(_, SlotStep::Read)])
    }

    /// Whether all its keys are in the hash slot of the control hash.
    pub(super) fn has_only_stamps(&self) -> bool {
        self.steps.iter().all(|it| matches!(it, Step::Stamp(..)))
    }

    /// The size of the entries that it carries.
    pub(super) fn bytes(&self) -> usize {
        let bytes = |step: &Step| match step {
            Step::Slot(_, SlotStep::Fill(_, record) | SlotStep::Put(_, record)) => {
                record.bytes.len()
            }
            _ => 0,
        };
        self.steps.iter().map(bytes).sum()
    }

    /// Whether it could do harm by arriving after its caller has gone. A put without a claim could
    /// undo an evict that was made since.
    pub(super) fn must_not_be_late(&self) -> bool {
        let has_no_claim =
            |it: &Step| matches!(it, Step::Slot(_, SlotStep::Put(Guard::Before(_), _)));
        self.steps.iter().any(has_no_claim)
    }
}
