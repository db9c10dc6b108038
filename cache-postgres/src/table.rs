//! A followed table as the user described it, with the user's types erased.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use cache_core::store::Invalidation;
use cache_core::{CacheManager, Invalidate};

use crate::row::{Cell, Change, ColumnType, Row, Spellings};

/// The text of each followed column of one row. `None` is a NULL.
pub(crate) type Values = Vec<Option<Bytes>>;

type Describe =
    dyn Fn(&Change<Values>, &[Spellings], &CacheManager) -> Option<Vec<Invalidation>> + Send + Sync;

pub(crate) struct Table {
    pub(crate) name: String,
    pub(crate) columns: Vec<(String, ColumnType)>,
    /// The escaped names of the caches that may be cleared to catch up with a bulk load.
    pub(crate) covered: Vec<Arc<str>>,
    describe: Box<Describe>,
}

/// What one change outdates.
pub(crate) struct Outdated {
    pub(crate) exactly: Vec<Invalidation>,
    /// Keys and tags that a reader may have spelled otherwise.
    pub(crate) in_any_spelling: Vec<Invalidation>,
}

impl Table {
    /// `describe` gets the old row and the new one in turn, each with an `Invalidate` of its own.
    pub(crate) fn by_row<R: Row<N>, const N: usize>(
        name: &str,
        columns: [&str; N],
        describe: impl Fn(R, Invalidate) -> Invalidate + Send + Sync + 'static,
    ) -> Self {
        Self::new::<R, N>(
            name,
            columns,
            Box::new(move |change, respelled, caches| {
                let list = |row| {
                    let described = describe(decode(row, respelled)?, caches.invalidate());
                    Some(described.into_invalidations())
                };
                match change {
                    Change::Update { old, new } if old != new => {
                        Some([list(old)?, list(new)?].concat())
                    }
                    Change::Insert(row) | Change::Update { new: row, .. } | Change::Delete(row) => {
                        list(row)
                    }
                }
            }),
        )
    }

    pub(crate) fn by_change<R: Row<N>, const N: usize>(
        name: &str,
        columns: [&str; N],
        describe: impl Fn(Change<R>, Invalidate) -> Invalidate + Send + Sync + 'static,
    ) -> Self {
        Self::new::<R, N>(
            name,
            columns,
            Box::new(move |change, respelled, caches| {
                let change = change.try_map(|row| decode(row, respelled))?;
                Some(describe(change, caches.invalidate()).into_invalidations())
            }),
        )
    }

    fn new<R: Row<N>, const N: usize>(
        name: &str,
        columns: [&str; N],
        describe: Box<Describe>,
    ) -> Self {
        let names = columns.into_iter().map(str::to_owned);
        Self {
            name: name.to_owned(),
            columns: names.zip(R::TYPES).collect(),
            covered: Vec::new(),
            describe,
        }
    }

    /// Asks the user's closure. If columns have other `spellings` it asks again with those, and what
    /// is missing from the second answer depends on the spelling.
    ///
    /// It gives `None` if a value does not fit its type, or if the closure panics: that row would
    /// otherwise stop each instance's feed in turn.
    pub(crate) fn outdated_by(
        &self,
        change: &Change<Values>,
        spellings: &[Spellings],
        caches: &CacheManager,
    ) -> Option<Outdated> {
        let describe = |respelled| {
            catch_unwind(AssertUnwindSafe(|| {
                (self.describe)(change, respelled, caches)
            }))
            .ok()?
        };
        let (mut exactly, mut in_any_spelling) = (describe(&[])?, Vec::new());
        if spellings.iter().any(|it| !it.is_empty()) {
            // A closure that knows only the stored spellings may refuse the other.
            let other: HashSet<_> = describe(spellings).into_iter().flatten().collect();
            (exactly, in_any_spelling) = exactly.into_iter().partition(|it| other.contains(it));
        }
        Some(Outdated {
            exactly,
            in_any_spelling,
        })
    }
}

fn decode<R: Row<N>, const N: usize>(values: &Values, respelled: &[Spellings]) -> Option<R> {
    let mut cells = [Cell::default(); N];
    for (index, (cell, value)) in cells.iter_mut().zip(values).enumerate() {
        cell.text = value.as_deref().map(str::from_utf8).transpose().ok()?;
        cell.respelled = respelled.get(index).copied().unwrap_or_default();
    }
    R::decode_row(cells)
}
