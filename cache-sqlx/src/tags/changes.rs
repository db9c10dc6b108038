//! The feed's side: the tags that a changed row outdates.

use std::borrow::Cow;
use std::collections::HashSet;

use cache_core::store::{Group, Invalidation, Target};
use cache_postgres::__sql::{Change, Field, RelationColumn, Rule, TableSchema};

use super::table::{ANY, Key, ROWS, Table, label, tag};

/// The rule for one table, or for one of its partitions.
pub(crate) struct RowRule {
    table: Table,
    /// The columns of the rows in the log.
    fields: Vec<LoggedColumn>,
}

struct LoggedColumn {
    /// Its position in the table's. `None` after a migration that the feed has yet to notice.
    column: Option<usize>,
    label: String,
    in_identity: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Old,
    New,
}

/// Why a row has no value for a key.
enum Missing {
    /// No equality finds a NULL.
    Null,
    Unknown,
}

impl RowRule {
    pub(crate) fn new(schema: &TableSchema, columns: &[RelationColumn]) -> Self {
        let table = Table::new(schema);
        let logged = |it: &RelationColumn| {
            let name = String::from_utf8_lossy(&it.name);
            LoggedColumn {
                column: table.column(&name),
                label: label(&name),
                in_identity: it.in_identity,
            }
        };
        let fields = columns.iter().map(logged).collect();
        Self { table, fields }
    }

    /// The columns that an update has changed. `None` for another change, or if the log does not tell.
    fn changed(&self, change: &Change) -> Option<Vec<&LoggedColumn>> {
        let (old, new) = (change.old.as_ref()?, change.new.as_ref()?);
        self.fields.iter().all(|it| it.in_identity).then_some(())?;
        let pairs = self.fields.iter().zip(old.iter().zip(new));
        let changed = pairs.filter(|(_, (old, new))| **new != Field::Unchanged && old != new);
        Some(changed.map(|(it, _)| it).collect())
    }

    fn value<'a>(
        &self,
        change: &'a Change,
        side: Side,
        column: usize,
    ) -> Result<Cow<'a, str>, Missing> {
        let position = self.fields.iter().position(|it| it.column == Some(column));
        let position = position.ok_or(Missing::Unknown)?;
        let new = change.new.as_ref().and_then(|it| it.get(position));
        // An update that leaves the replica identity as it was has no old row.
        let old = change.old.as_ref().map_or(new, |it| it.get(position));
        let old = old.filter(|_| self.fields[position].in_identity);
        let field = match (side, new) {
            (Side::Old, _) | (Side::New, Some(Field::Unchanged)) => old,
            (Side::New, _) => new,
        };
        match field {
            Some(Field::Null) => Err(Missing::Null),
            Some(Field::Text(text)) => {
                let fold = |text| self.table.columns[column].kind?.fold(text);
                let text = str::from_utf8(text).ok();
                text.and_then(fold).ok_or(Missing::Unknown)
            }
            Some(Field::Unchanged) | None => Err(Missing::Unknown),
        }
    }

    fn add_row(&self, change: &Change, add: &mut impl FnMut(Group)) {
        let changed = self.changed(change);
        if changed.as_ref().is_some_and(Vec::is_empty) {
            return;
        }
        let sides = [
            (!change.is_insert).then_some(Side::Old),
            change.new.is_some().then_some(Side::New),
        ];
        for key in &self.table.keys {
            let in_place = changed.as_ref().filter(|it| !self.moves_row(it, key));
            for side in sides.into_iter().flatten() {
                let values = key.columns.iter().map(|&it| self.value(change, side, it));
                let rows = match values.collect::<Result<Vec<_>, _>>() {
                    Ok(values) => key.rows(&values),
                    Err(Missing::Null) => continue,
                    Err(Missing::Unknown) => {
                        add(key.unknown());
                        continue;
                    }
                };
                add(tag(&rows, ANY));
                match in_place {
                    Some(columns) => columns.iter().for_each(|it| add(tag(&rows, &it.label))),
                    None => add(tag(&rows, ROWS)),
                }
            }
        }
    }

    /// Whether an update of `columns` counts, for `key`, as one row going and another coming.
    fn moves_row(&self, columns: &[&LoggedColumn], key: &Key) -> bool {
        let is_key = |it| key.columns.contains(&it) || self.table.primary_key.contains(&it);
        columns.iter().any(|it| it.column.is_none_or(is_key))
    }
}

impl Rule for RowRule {
    fn add_outdated(&self, change: Option<&Change>, outdated: &mut HashSet<Invalidation>) {
        let mut add = |tag| _ = outdated.insert(Invalidation::Evict(Target::Group(tag)));
        if let Some(change) = change {
            return self.add_row(change, &mut add);
        }
        let whole = self.table.keys[0].rows(&[""; 0]);
        let unknown = self.table.keys[1..].iter().map(Key::unknown);
        unknown
            .chain([tag(&whole, ROWS), tag(&whole, ANY)])
            .for_each(add);
    }
}
