//! The data of the service under test.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One life of one process. A restarted process is another instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Instance(pub u32);

impl Instance {
    /// Has no L1 and has missed no message, so what it reads is what L2 holds.
    pub const WITNESS: Self = Self(0);
}

/// One call of one instance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Call {
    /// Where it runs.
    pub instance: Instance,
    /// Counts the instance's calls.
    pub number: u64,
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.instance.0, self.number)
    }
}

/// A table of the origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Table {
    /// Cached as [`Cache::Items`].
    Items,
    /// Cached as [`Cache::Roles`], and through that as [`Cache::Can`].
    Roles,
}

/// A row of the origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row {
    /// Its table.
    pub table: Table,
    /// Its key.
    pub id: u8,
}

/// The tag that a row of [`Table::Roles`] shares with others.
pub(super) fn team(id: u8) -> u8 {
    id % 2
}

/// A cache of the service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cache {
    /// Untagged, and used through both macros and the handle.
    Items,
    /// Tagged by team.
    Roles,
    /// Loaded from [`Cache::Roles`], and tagged by team unless it follows that read.
    Can,
}

impl Cache {
    /// Every cache.
    pub const ALL: [Self; 3] = [Self::Items, Self::Roles, Self::Can];

    pub(super) fn cell(self, id: u8) -> Cell {
        Cell { cache: self, id }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Items => "items",
            Self::Roles => "roles",
            Self::Can => "can",
        }
    }

    /// The caches that a read of this one may pass through.
    pub(super) fn chain(self) -> &'static [Self] {
        match self {
            Self::Items => &[Self::Items],
            Self::Roles => &[Self::Roles],
            Self::Can => &[Self::Can, Self::Roles],
        }
    }
}

/// One key of one cache.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cell {
    /// Its cache.
    pub cache: Cache,
    /// Its key.
    pub id: u8,
}

impl Cell {
    /// The row that it caches.
    #[must_use]
    pub fn row(self) -> Row {
        let table = match self.cache {
            Cache::Items => Table::Items,
            Cache::Roles | Cache::Can => Table::Roles,
        };
        Row { table, id: self.id }
    }
}

impl fmt::Debug for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.cache.name(), self.id)
    }
}

/// Numbers the commits of an origin. Every row starts present, at zero.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub u64);

impl fmt::Debug for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

/// The state of a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// The commit that left it so.
    pub version: Version,
    /// Whether that commit deleted it.
    pub deleted: bool,
}

/// What the caches hold. It says where it belongs and where it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Value {
    /// The fleet, and so the namespace, that it was made in.
    pub fleet: u8,
    /// What it was made for.
    pub cell: Cell,
    /// The version of the row that it shows.
    pub version: Version,
    /// The load or put that made it.
    pub maker: Call,
    /// The transaction that wrote it before its commit, whose version then counts.
    pub draft: Option<Call>,
}
