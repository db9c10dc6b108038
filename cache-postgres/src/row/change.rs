//! What happened to a row.

/// A change to one row, with the followed columns as `R`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change<R> {
    /// The row is new.
    Insert(R),
    /// The row was updated. The two are equal if only other columns changed.
    Update {
        /// The row before.
        old: R,
        /// The row after.
        new: R,
    },
    /// The row is gone.
    Delete(R),
}

impl<R> Change<R> {
    pub(crate) fn try_map<T>(&self, convert: impl Fn(&R) -> Option<T>) -> Option<Change<T>> {
        Some(match self {
            Self::Insert(row) => Change::Insert(convert(row)?),
            Self::Update { old, new } => Change::Update {
                old: convert(old)?,
                new: convert(new)?,
            },
            Self::Delete(row) => Change::Delete(convert(row)?),
        })
    }
}
