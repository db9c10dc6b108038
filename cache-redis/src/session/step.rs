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
    /// The receipt of the broadcast, with nothing in `stored`.
    pub(super) receipt: Option<Box<Receipt>>,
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

/// Steps that share one header in a script. They run in this order: those that may take memory come
/// first, and a claim comes after the steps that could give it an entry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Series {
    Read,
    Fill,
    FillRow,
    Put,
    PutRow,
    PutBefore,
    Purge,
    BeginPut,
    Load,
    Reload,
    ReadStart,
    PurgeStamp,
    Stamp,
    Release,
    Renew,
    Touch,
    Trim,
    HoldOff,
    Evict,
    EvictStamp,
}

impl Series {
    /// Its name in the script, and how many arguments each of its steps has.
    pub(super) fn header(self) -> (&'static str, u64) {
        match self {
            Self::Read => ("read", 0),
            Self::Fill => ("fill", 2),
            Self::FillRow => ("fill_row", 3),
            Self::Put => ("put", 2),
            Self::PutRow => ("put_row", 3),
            Self::PutBefore => ("put_before", 4),
            Self::Purge => ("purge", 0),
            Self::BeginPut => ("begin_put", 0),
            Self::Load => ("load", 0),
            Self::Reload => ("reload", 1),
            Self::ReadStart => ("read_start", 1),
            Self::PurgeStamp => ("purge_stamp", 0),
            Self::Stamp => ("stamp", 2),
            Self::Release => ("release", 1),
            Self::Renew => ("renew", 2),
            Self::Touch => ("touch", 1),
            Self::Trim => ("trim", 2),
            Self::HoldOff => ("hold_off", 1),
            Self::Evict => ("evict", 0),
            Self::EvictStamp => ("evict_stamp", 1),
        }
    }
}

impl Step {
    pub(super) fn series(&self) -> Series {
        match self {
            Self::Slot(_, step) => match step {
                SlotStep::Read => Series::Read,
                SlotStep::Fill(_, record) if record.row_version.is_none() => Series::Fill,
                SlotStep::Fill(..) => Series::FillRow,
                SlotStep::Put(Guard::Before(_), _) => Series::PutBefore,
                SlotStep::Put(_, record) if record.row_version.is_none() => Series::Put,
                SlotStep::Put(..) => Series::PutRow,
                SlotStep::Purge => Series::Purge,
                SlotStep::Claim(claim) => match claim.intent {
                    Intent::Put => Series::BeginPut,
                    Intent::Load { seen: None, .. } => Series::Load,
                    Intent::Load { .. } => Series::Reload,
                },
                SlotStep::ReadStart(_) => Series::ReadStart,
                SlotStep::Release(_) => Series::Release,
                SlotStep::Renew(..) => Series::Renew,
                SlotStep::Touch(_) => Series::Touch,
                SlotStep::Trim(_) => Series::Trim,
                SlotStep::HoldOff(_) => Series::HoldOff,
                SlotStep::Evict => Series::Evict,
            },
            Self::Stamp(_, StampStep::Purge) => Series::PurgeStamp,
            Self::Stamp(_, StampStep::Read(_)) => Series::Stamp,
            Self::Stamp(_, StampStep::Evict(_)) => Series::EvictStamp,
        }
    }

    /// How long the claim that it asks for is to be live. The steps of a series share this.
    pub(super) fn claim_ttl(&self) -> Option<Duration> {
        match self {
            Self::Slot(_, SlotStep::Claim(claim)) => Some(claim.ttl),
            _ => None,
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
