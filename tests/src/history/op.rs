//! What a call does.

use serde::{Deserialize, Serialize};

use super::model::{Cache, Cell, Row, Table, team};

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
                Writer::EvictTag
                | Writer::PurgeTag
                | Writer::HoldOffTag
                | Writer::EvictEach
                | Writer::HandlePutMany
                | Writer::HandleEvictMany => team(id) == team(row.id),
                _ => id == row.id,
            }
    }

    /// Whether it gives a reason to load `row` again.
    pub(super) fn disturbs(self, row: Row) -> bool {
        self.writes(row) || matches!(self, Self::Read(Reader::Refresh, cell) if cell.row() == row)
    }

    /// Whether it may go on after its call has ended.
    pub(super) fn lingers(self) -> bool {
        matches!(
            self,
            Self::Write(..) | Self::Read(Reader::Background | Reader::Refresh, _)
        )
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
    /// `#[cacheable]` in [`ReadMode::Refresh`](cache_core::ReadMode::Refresh).
    Refresh,
    /// `#[cacheable(background)]`, or the handle's `get_or_spawn`.
    Background,
    /// `#[cacheable(for id in ids)]` of two items.
    Batch,
    /// The handle's `get_many` of two items.
    HandleBatch,
    /// A warm-up of every item.
    WarmUp,
    /// Builds the Bloom filter of the items, which answers later reads.
    Census,
}

impl Reader {
    /// The readers that a workload may add to the first three.
    pub(super) const SPECIAL: [Self; 6] = [
        Self::Refresh,
        Self::Background,
        Self::Batch,
        Self::HandleBatch,
        Self::WarmUp,
        Self::Census,
    ];

    pub(super) fn can_read(self, cache: Cache) -> bool {
        cache == Cache::Items
            || matches!(
                self,
                Self::Macro | Self::Peek | Self::Refresh | Self::Background
            )
    }

    /// The ids that it reads, from `first` on. To the judge, each is a call of its own.
    pub(super) fn ids(self, first: u8, rows: u8) -> impl Iterator<Item = u8> {
        let count = match self {
            Self::Batch | Self::HandleBatch => rows.min(2),
            Self::WarmUp => rows,
            _ => 1,
        };
        (0..count).map(move |offset| (first + offset) % rows)
    }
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
    /// `#[cache_evict(for id in ids)]` of a team's items.
    EvictEach,
    /// An evict of an item with `hold_off`.
    HoldOff,
    /// A soft purge of an item.
    Purge,
    /// The handle's `put_with`.
    HandlePutWith,
    /// A commit, then the handle's `put`.
    HandlePut,
    /// A commit, then the handle's `evict`.
    HandleEvict,
    /// A commit, then the handle's `put_many` of a team's items.
    HandlePutMany,
    /// A commit, then the handle's `evict_many` of a team's items.
    HandleEvictMany,
    /// A commit, then the handle's `clear`.
    HandleClear,
    /// A put of `roles` stacked with an evict of `can`.
    PutAndEvict,
    /// Stacked evicts of `roles` and `can`.
    EvictBoth,
    /// An evict of a team's tag.
    EvictTag,
    /// An evict of `can`, whose body names `roles` with `after_body`.
    EvictAfterBody,
    /// A soft purge of a team's tag.
    PurgeTag,
    /// Stacked soft purges of `roles` and `can`.
    PurgeBoth,
    /// An evict of a team's tag with `hold_off`.
    HoldOffTag,
    /// Stacked evicts of `roles` and `can` with `hold_off`.
    HoldOffBoth,
    /// Stacked clears of `roles` and `can`.
    ClearBoth,
    /// A commit, then the manager's `clear`.
    ClearNamespace,
}

impl Writer {
    /// Every way to write.
    pub const ALL: [Self; 23] = [
        Self::Put,
        Self::PutFromResult,
        Self::Evict,
        Self::EvictBefore,
        Self::EvictEach,
        Self::HoldOff,
        Self::Purge,
        Self::HandlePutWith,
        Self::HandlePut,
        Self::HandleEvict,
        Self::HandlePutMany,
        Self::HandleEvictMany,
        Self::HandleClear,
        Self::PutAndEvict,
        Self::EvictBoth,
        Self::EvictTag,
        Self::EvictAfterBody,
        Self::PurgeTag,
        Self::PurgeBoth,
        Self::HoldOffTag,
        Self::HoldOffBoth,
        Self::ClearBoth,
        Self::ClearNamespace,
    ];

    /// `None` stands for both.
    pub(super) fn table(self) -> Option<Table> {
        match self {
            Self::PutAndEvict
            | Self::EvictBoth
            | Self::EvictTag
            | Self::EvictAfterBody
            | Self::PurgeTag
            | Self::PurgeBoth
            | Self::HoldOffTag
            | Self::HoldOffBoth
            | Self::ClearBoth => Some(Table::Roles),
            Self::ClearNamespace => None,
            _ => Some(Table::Items),
        }
    }

    /// Whether the commit runs inside the cache's call, which then answers for how it ends.
    pub(super) fn has_body(self) -> bool {
        !matches!(
            self,
            Self::HandlePut
                | Self::HandlePutMany
                | Self::HandleEvict
                | Self::HandleEvictMany
                | Self::HandleClear
                | Self::ClearNamespace
        )
    }

    /// Whether its commit can be a delete: the others need a row to store or to take the key from.
    pub(super) fn may_delete(self) -> bool {
        !self.is_plain_put() && self != Self::PutFromResult
    }

    /// Whether it stores without a claim, so that the last to arrive wins.
    pub(super) fn is_plain_put(self) -> bool {
        matches!(self, Self::HandlePut | Self::HandlePutMany)
    }

    pub(super) fn holds_off(self) -> bool {
        matches!(self, Self::HoldOff | Self::HoldOffTag | Self::HoldOffBoth)
    }

    /// Whether what it replaces may still be served as stale.
    pub(super) fn is_soft(self) -> bool {
        matches!(self, Self::Purge | Self::PurgeTag | Self::PurgeBoth)
    }
}
