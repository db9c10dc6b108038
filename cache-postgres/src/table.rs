//! A followed table as the user described it, with the user's types erased.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use cache_core::Invalidate;

use crate::row::Row;
use crate::row::sealed::ColumnType;

/// The text of each followed column of one row. `None` is a NULL.
pub(crate) type Values = Vec<Option<Bytes>>;

/// Adds a clear of one cache.
pub(crate) type ClearCache = std::sync::Arc<dyn Fn(Invalidate) -> Invalidate + Send + Sync>;

type Describe = dyn Fn(&Values, Invalidate) -> Option<Invalidate> + Send + Sync;

pub(crate) struct Table {
    pub(crate) name: String,
    pub(crate) columns: Vec<(String, ColumnType)>,
    /// What to clear where no row tells what to evict. With none, it is the namespace.
    pub(crate) caches: Vec<ClearCache>,
    describe: Box<Describe>,
}

impl Table {
    pub(crate) fn new<R: Row<N>, const N: usize>(
        name: &str,
        columns: [&str; N],
        describe: impl Fn(R, Invalidate) -> Invalidate + Send + Sync + 'static,
    ) -> Self {
        let describe = move |values: &Values, invalidate| {
            let mut texts = [None; N];
            for (text, value) in texts.iter_mut().zip(values) {
                *text = value.as_deref().map(str::from_utf8).transpose().ok()?;
            }
            Some(describe(R::decode_row(texts)?, invalidate))
        };
        let names = columns.into_iter().map(str::to_owned);
        Self {
            name: name.to_owned(),
            columns: names.zip(R::TYPES).collect(),
            caches: Vec::new(),
            describe: Box::new(describe),
        }
    }

    /// Adds what one row outdates. It gives `None` if a value does not fit its type, or if the
    /// user's function panics: that row would otherwise stop each instance's feed in turn.
    pub(crate) fn describe(&self, values: &Values, invalidate: Invalidate) -> Option<Invalidate> {
        catch_unwind(AssertUnwindSafe(|| (self.describe)(values, invalidate))).ok()?
    }
}
