//! What a call does.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::model::{Cell, Row, Table, team};

/// One use of the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    /// Reads a cell.
    Read(Reader, Cell),
    /// Commits to the row with this id, and to those that are invalidated along with it.
    Write(Writer, u8),
}

impl Op {
    /// Whether it commits to `row` and invalidates every cell of it.
    #[must_use]
    pub fn writes(self, row: Row) -> bool {
        let Self::Write(writer, id) = self else {
            return false;
        };
        writer.table().is_none_or(|table| table == row.table)
            && match writer {
                Writer::HandleClear | Writer::ClearBoth | Writer::ClearNamespace => true,
                Writer::EvictTag => team(id) == team(row.id),
                _ => id == row.id,
            }
    }
}

/// A way to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reader {
    /// `#[cacheable]`.
    Macro,
    /// The handle's `get_or_load`.
    Handle,
    /// The handle's `get`, which never loads.
    Peek,
}

/// A way to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Writer {
    /// `#[cache_put]` of an item.
    Put,
    /// `#[cache_put]` of an item, keyed from the result.
    PutFromResult,
    /// `#[cache_evict]` of an item.
    Evict,
    /// `#[cache_evict]` of an item, before the body as well.
    EvictBefore,
    /// The handle's `put_with`.
    HandlePutWith,
    /// A commit, then the handle's `put`.
    HandlePut,
    /// A commit, then the handle's `evict`.
    HandleEvict,
    /// A commit, then the handle's `clear`.
    HandleClear,
    /// A put of `roles` stacked with an evict of `can`.
    PutAndEvict,
    /// Stacked evicts of `roles` and `can`.
    EvictBoth,
    /// An evict of a team's tag.
    EvictTag,
    /// Stacked clears of `roles` and `can`.
    ClearBoth,
    /// A commit, then the manager's `clear`.
    ClearNamespace,
}

impl Writer {
    /// Every way to write.
    pub const ALL: [Self; 13] = [
        Self::Put,
        Self::PutFromResult,
        Self::Evict,
        Self::EvictBefore,
        Self::HandlePutWith,
        Self::HandlePut,
        Self::HandleEvict,
        Self::HandleClear,
        Self::PutAndEvict,
        Self::EvictBoth,
        Self::EvictTag,
        Self::ClearBoth,
        Self::ClearNamespace,
    ];

    /// `None` stands for both.
    pub(super) fn table(self) -> Option<Table> {
        match self {
            Self::PutAndEvict | Self::EvictBoth | Self::EvictTag | Self::ClearBoth => {
                Some(Table::Roles)
            }
            Self::ClearNamespace => None,
            _ => Some(Table::Items),
        }
    }

    /// Whether the commit runs inside the cache's call, which then answers for how it ends.
    pub(super) fn has_body(self) -> bool {
        !matches!(
            self,
            Self::HandlePut | Self::HandleEvict | Self::HandleClear | Self::ClearNamespace
        )
    }

    /// Whether its commit can be a delete: the others need a row to store or to take the key from.
    pub(super) fn may_delete(self) -> bool {
        !matches!(self, Self::HandlePut | Self::PutFromResult)
    }
}

/// How a body ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    /// It returns `Ok`.
    #[default]
    Succeeds,
    /// It returns `Err` without having reached the origin.
    FailsEarly,
    /// It returns `Err` after it has read or committed.
    FailsLate,
    /// It panics after it has read or committed.
    Panics,
}

/// The luck of one call. The default is a call that succeeds at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Script {
    /// How long the body takes to reach the origin.
    pub before: Duration,
    /// How long the answer takes to come back.
    pub after: Duration,
    /// How the body ends.
    pub ending: Ending,
    /// Whether a commit deletes its rows.
    pub deletes: bool,
    /// When the caller drops the call.
    pub cancel_after: Option<Duration>,
    /// If a writer gives up before its commit, how much later the commit lands all the same.
    pub late_commit: Option<Duration>,
}
