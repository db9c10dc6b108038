//! The reader's side: the tags of the rows that a statement may have read.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use cache_core::store::Group;

use super::table::{ANY, Key, ROWS, Table, label, tag};

/// The values that each [`Bound`] refers to in one run. `None` where there were too many.
type ValueSets = [Option<Vec<String>>];

/// What one scan of a table depends on.
pub(crate) struct Read {
    pub(crate) table: Arc<Table>,
    pub(crate) columns: BTreeSet<usize>,
    /// Only the rows that are within all of these matter.
    pub(crate) bounds: Vec<Bound>,
    /// If not, it is for the columns of the result's rows, and another read notices rows come and go.
    pub(crate) decides_rows: bool,
}

/// A column equals one of some values.
#[derive(Clone)]
pub(crate) struct Bound {
    pub(crate) column: usize,
    /// Their position in the [`ValueSets`]. `None` if the column is in no key.
    pub(crate) values: Option<usize>,
    /// It is the same in every run, as `status = 'open'` is, and so tends to match many rows.
    pub(crate) is_constant: bool,
}

/// Why a statement depends on a whole table, and what would narrow that.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Advice {
    Unrestricted { table: String },
    NeedsIndex { table: String, column: String },
    NeedsIdentity { table: String },
}

/// One way to cover a read with tags.
struct Cover<'a> {
    key: &'a Key,
    /// For each column of the key.
    values: Vec<BTreeSet<Cow<'a, str>>>,
    /// The last part of the tags.
    aspects: Vec<String>,
}

/// Covers each of `reads` as narrowly as about `budget` tags allow.
pub(crate) fn tags_of(reads: &[Read], sets: &ValueSets, budget: usize) -> Vec<Group> {
    // For each read, the cover in use is the last.
    let mut covers: Vec<_> = reads.iter().map(|it| it.covers(sets)).collect();
    let size = |covers: &[Cover<'_>]| covers.last().map_or(0, Cover::size);
    while covers
        .iter()
        .map(|it| size(it))
        .fold(0, usize::saturating_add)
        > budget
    {
        let can_widen = covers.iter_mut().filter(|it| it.len() > 1);
        match can_widen.max_by_key(|it| size(it)) {
            Some(largest) => _ = largest.pop(),
            None => break,
        }
    }
    let in_use = covers.iter().filter_map(|it| it.last());
    in_use.flat_map(Cover::tags).collect()
}

impl Read {
    /// From the widest to the narrowest. The whole table is always among them.
    fn covers<'a>(&'a self, sets: &'a ValueSets) -> Vec<Cover<'a>> {
        let values_of = |&column: &usize| {
            let kind = self.table.columns[column].kind?;
            let bounds = self.bounds.iter().filter(|it| it.column == column);
            let folded = bounds.filter_map(|bound| {
                let values = sets.get(bound.values?)?.as_ref()?.iter();
                values
                    .map(|it| kind.fold(it))
                    .collect::<Option<BTreeSet<_>>>()
            });
            folded.min_by_key(BTreeSet::len)
        };
        let mut covers = Vec::new();
        for key in self.usable_keys() {
            let Some(values) = key
                .columns
                .iter()
                .map(values_of)
                .collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            let aspects = self.aspects(key);
            if aspects.len() > 1 {
                let (values, aspects) = (values.clone(), vec![ANY.to_owned()]);
                covers.push(Cover {
                    key,
                    values,
                    aspects,
                });
            }
            covers.push(Cover {
                key,
                values,
                aspects,
            });
        }
        covers
    }

    /// The keys that have a bound on each column, from the widest to the narrowest.
    fn usable_keys(&self) -> Vec<&Key> {
        let bounds = |column: usize| self.bounds.iter().filter(move |it| it.column == column);
        let is_bound = |key: &&Key| key.columns.iter().all(|&it| bounds(it).next().is_some());
        let mut keys: Vec<_> = self.table.keys.iter().filter(is_bound).collect();
        keys.sort_by_key(|key| {
            let columns = key.columns.iter();
            let varying = columns.filter(|&&it| bounds(it).any(|it| !it.is_constant));
            (
                !key.columns.is_empty(),
                self.is_in_identity(key),
                key.is_unique,
                varying.count(),
                // A further column adds nothing to a unique key but tags.
                Reverse(if key.is_unique { key.columns.len() } else { 0 }),
                key.columns.len(),
            )
        });
        keys
    }

    fn is_in_identity(&self, key: &Key) -> bool {
        key.columns
            .iter()
            .all(|&it| self.table.columns[it].in_identity)
    }

    fn aspects(&self, key: &Key) -> Vec<String> {
        let Table {
            columns,
            primary_key,
            ..
        } = &*self.table;
        // A change to the others counts as a row that comes and goes.
        let is_plain = |it: &usize| !key.columns.contains(it) && !primary_key.contains(it);
        let uses_all = (0..columns.len())
            .filter(is_plain)
            .all(|it| self.columns.contains(&it));
        // The log does not tell when a generated column changes.
        let is_untold = self.columns.iter().any(|&it| columns[it].is_generated);
        if uses_all || is_untold {
            return vec![ANY.to_owned()];
        }
        let used = self.columns.iter().copied().filter(is_plain);
        let rows = self.decides_rows.then(|| ROWS.to_owned());
        used.map(|it| label(&columns[it].name))
            .chain(rows)
            .collect()
    }

    /// Such as `public.products by id (id, brand, cents)`.
    pub(crate) fn describe(&self) -> String {
        let names = |columns: &mut dyn Iterator<Item = &usize>| {
            let names: Vec<_> = columns.map(|&it| &*self.table.columns[it].name).collect();
            names.join(", ")
        };
        let rows = match self
            .usable_keys()
            .last()
            .filter(|it| !it.columns.is_empty())
        {
            _ if !self.decides_rows => "in the result".to_owned(),
            Some(key) => format!("by {}", names(&mut key.columns.iter())),
            None => "as a whole".to_owned(),
        };
        format!(
            "{} {rows} ({})",
            self.table.name,
            names(&mut self.columns.iter())
        )
    }

    pub(crate) fn advice(&self) -> Option<Advice> {
        let (key, table) = (*self.usable_keys().last()?, self.table.name.clone());
        if !self.decides_rows {
            return None;
        }
        if !key.columns.is_empty() {
            return (!self.is_in_identity(key)).then_some(Advice::NeedsIdentity { table });
        }
        Some(match self.bounds.iter().min_by_key(|it| it.is_constant) {
            Some(bound) => {
                let column = self.table.columns[bound.column].name.clone();
                Advice::NeedsIndex { table, column }
            }
            None => Advice::Unrestricted { table },
        })
    }
}

impl Cover<'_> {
    fn size(&self) -> usize {
        let counts = self.values.iter().map(BTreeSet::len);
        counts.fold(self.aspects.len(), usize::saturating_mul)
    }

    fn tags(&self) -> Vec<Group> {
        let mut tuples = vec![Vec::new()];
        for values in &self.values {
            let extended = tuples.iter().flat_map(|tuple: &Vec<&str>| {
                values.iter().map(|it| [&tuple[..], &[&**it]].concat())
            });
            tuples = extended.collect();
        }
        let mut tags = Vec::with_capacity(self.size() + 1);
        for rows in tuples.iter().map(|it| self.key.rows(it)) {
            tags.extend(self.aspects.iter().map(|it| tag(&rows, it)));
        }
        tags.extend((!self.key.columns.is_empty()).then(|| self.key.unknown()));
        tags
    }
}

impl Advice {
    /// Nothing evicts this tag. It shows the advice wherever an entry's tags are listed.
    pub(crate) fn tag(&self, statement: &str) -> Group {
        let (table, remedy) = match self {
            Self::Unrestricted { table } => (table, "has-no-equality".to_owned()),
            Self::NeedsIndex { table, column } => {
                (table, format!("needs-index-on-{}", label(column)))
            }
            Self::NeedsIdentity { table } => (table, "needs-replica-identity-full".to_owned()),
        };
        let subject = format!("@statement:{statement}:depends-on-all-of:{}", label(table));
        tag(&subject, &remedy)
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unrestricted { table } => {
                write!(
                    f,
                    "it depends on all rows of {table}, since it finds them neither by a value, nor by \
                     a join from a table that it finds by an index"
                )
            }
            Self::NeedsIndex { table, column } => write!(
                f,
                "it depends on all rows of {table}; to narrow that, run CREATE INDEX ON {table} ({})",
                postgres_protocol::escape::escape_identifier(column)
            ),
            Self::NeedsIdentity { table } => write!(
                f,
                "it depends on every update and delete of {table}; to narrow that, run ALTER TABLE \
                 {table} REPLICA IDENTITY FULL, also on each partition"
            ),
        }
    }
}
