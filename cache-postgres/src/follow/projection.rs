//! Picks the followed columns out of a changed row.

use crate::table::{Table, Values};
use crate::wire::pgoutput::{Change, Field, RelationColumn};

/// Where the columns of one followed table are in the rows of one relation.
pub(super) struct Projection {
    /// The table's place among the feed's.
    pub(super) table: usize,
    /// `None` if a column has been dropped or renamed.
    positions: Option<Vec<usize>>,
    /// Whether old rows have all the columns.
    in_identity: bool,
}

impl Projection {
    pub(super) fn new(index: usize, table: &Table, columns: &[RelationColumn]) -> Self {
        let position = |(name, _): &(String, _)| columns.iter().position(|it| it.name == *name);
        let positions: Option<Vec<_>> = table.columns.iter().map(position).collect();
        Self {
            table: index,
            in_identity: positions
                .iter()
                .flatten()
                .all(|&it| columns[it].in_identity),
            positions,
        }
    }

    /// The old row and the new one, or just one if they are the same. It gives `None` if the
    /// change does not tell all their values.
    pub(super) fn rows(&self, change: &Change) -> Option<[Option<Values>; 2]> {
        let positions = self.positions.as_ref()?;
        if !change.is_insert && !self.in_identity {
            return None;
        }
        let value = |row: &[Field], at: usize| match row.get(at)? {
            Field::Null => Some(None),
            Field::Text(text) => Some(Some(text.clone())),
            Field::Unchanged => None,
        };
        let mut rows = [None, None];
        for (values, row) in rows.iter_mut().zip([&change.old, &change.new]) {
            let Some(row) = row else { continue };
            let or_old = |&at: &usize| value(row, at).or_else(|| value(change.old.as_ref()?, at));
            *values = Some(positions.iter().map(or_old).collect::<Option<Values>>()?);
        }
        if rows[0] == rows[1] {
            rows[0] = None;
        }
        Some(rows)
    }
}
