//! Picks the followed columns out of a changed row.

use crate::row::{Change, Spellings};
use crate::setup::Catalog;
use crate::table::{Table, Values};
use crate::wire::pgoutput::{self, Field, RelationColumn};

/// Where the columns of one followed table are in the rows of one relation.
pub(super) struct Projection {
    /// The table's place among the feed's.
    pub(super) table: usize,
    pub(super) spellings: Vec<Spellings>,
    /// `None` if a column has been dropped or renamed.
    positions: Option<Vec<usize>>,
    /// Whether old rows have all the columns.
    in_identity: bool,
}

impl Projection {
    pub(super) fn new(
        index: usize,
        table: &Table,
        columns: &[RelationColumn],
        catalog: &Catalog,
    ) -> Self {
        let position = |(name, _): &(String, _)| columns.iter().position(|it| it.name == *name);
        let positions: Option<Vec<_>> = table.columns.iter().map(position).collect();
        Self {
            table: index,
            spellings: catalog.spellings(index, table),
            in_identity: positions
                .iter()
                .flatten()
                .all(|&it| columns[it].in_identity),
            positions,
        }
    }

    /// `None` if the message does not tell all the values.
    pub(super) fn change(&self, message: &pgoutput::Change) -> Option<Change<Values>> {
        let positions = self.positions.as_ref()?;
        let value = |row: &[Field], at: usize| match row.get(at)? {
            Field::Null => Some(None),
            Field::Text(text) => Some(Some(text.clone())),
            Field::Unchanged => None,
        };
        let values = |row: &[Field]| {
            let or_old = |&at: &usize| value(row, at).or_else(|| value(message.old.as_ref()?, at));
            positions.iter().map(or_old).collect::<Option<Values>>()
        };
        Some(match (&message.old, &message.new) {
            (_, Some(new)) if message.is_insert => Change::Insert(values(new)?),
            _ if !self.in_identity => return None,
            (old, Some(new)) => Change::Update {
                old: values(old.as_ref().unwrap_or(new))?,
                new: values(new)?,
            },
            (old, None) => Change::Delete(values(old.as_ref()?)?),
        })
    }
}
