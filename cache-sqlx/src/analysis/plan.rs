//! The *key query* of a statement, and what its answer means.
//!
//! It takes the statement's arguments and gives one row: whether the session is unchanged, and then an
//! array of text for each set of values that narrows a scan. It needs no snapshot in common with the
//! statement. A write between the two evicts a tag of the earliest scan that it changes, and the load
//! is then not stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cache_core::store::Group;
use postgres_protocol::escape::escape_identifier;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::narrowing::{Reach, is_constant, is_from_page, narrow};
use super::page::Page;
use super::scans::{Equality, Role, Scans};
use super::terms::Term;
use crate::tags::{Bound, Kind, Read, tags_of};

/// A scan with more rows than this narrows no other.
const MAX_ROWS: usize = 500;

pub(super) struct Plan {
    pub(super) sql: String,
    pub(super) reads: Vec<Read>,
    sets: Vec<ValueSet>,
}

struct ValueSet {
    sql: String,
    /// The earlier sets that it was fetched by. It is incomplete if one of them is.
    inputs: Vec<usize>,
}

/// The rows that a set of values is taken from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rows {
    Page,
    Scan(usize),
}

struct Builder<'a> {
    found: &'a Scans<'a>,
    reach: Reach,
    sets: Vec<ValueSet>,
    /// The columns that are taken from each, as a scan and a position in its table.
    taken: BTreeMap<Rows, BTreeSet<(usize, usize)>>,
    /// For each scan that is narrowed, the SQL of its conditions and the sets that those use.
    filters: BTreeMap<usize, (Vec<String>, Vec<usize>)>,
}

impl Plan {
    /// `check` is the SQL of the first column. `None` if `reach` needs a page that cannot be had.
    pub(super) fn new(
        found: &Scans<'_>,
        reach: Reach,
        page: Option<&Page<'_>>,
        check: &str,
    ) -> Option<Self> {
        let mut builder = Builder {
            found,
            reach,
            sets: Vec::new(),
            taken: BTreeMap::new(),
            filters: BTreeMap::new(),
        };
        let order = narrow(found, reach);
        let mut bounds = vec![Vec::new(); found.all.len()];
        for (scan, equalities) in &order {
            bounds[*scan] = equalities.iter().map(|it| builder.bound(it)).collect();
        }
        let scans = bounds.into_iter().enumerate();
        let reads = scans
            .flat_map(|(scan, bounds)| builder.reads(scan, bounds))
            .collect();

        let sources = [Rows::Page]
            .into_iter()
            .chain(order.iter().map(|it| Rows::Scan(it.0)));
        let ctes = sources
            .filter(|it| builder.taken.contains_key(it))
            .map(|it| builder.cte(it, page));
        let ctes = ctes.collect::<Option<Vec<_>>>()?.join(",\n");
        let with = if ctes.is_empty() { "" } else { "WITH " };
        let columns: Vec<_> = [check]
            .into_iter()
            .chain(builder.sets.iter().map(|it| &*it.sql))
            .collect();
        Some(Self {
            sql: format!("{with}{ctes}\nSELECT {}", columns.join(",\n")),
            reads,
            sets: builder.sets,
        })
    }

    /// The tags for a `row` of the key query. `None` if its session has been changed.
    pub(super) fn tags(&self, row: &PgRow, budget: usize) -> sqlx::Result<Option<Vec<Group>>> {
        if !row.try_get::<bool, _>(0)? {
            return Ok(None);
        }
        let mut sets: Vec<Option<Vec<String>>> = Vec::new();
        for (position, set) in self.sets.iter().enumerate() {
            let values: Vec<Option<String>> = row.try_get(position + 1)?;
            let is_whole =
                values.len() <= MAX_ROWS && set.inputs.iter().all(|&it| sets[it].is_some());
            sets.push(is_whole.then(|| values.into_iter().flatten().collect()));
        }
        Ok(Some(tags_of(&self.reads, &sets, budget)))
    }
}

impl Builder<'_> {
    /// Also adds `equality` to the filter of its scan.
    fn bound(&mut self, equality: &Equality) -> Bound {
        let Equality {
            restricted,
            operator,
            collation,
            ..
        } = equality;
        let table = &self.found.all[restricted.scan].table;
        let (column, is_in_key) = (
            &table.columns[restricted.column],
            table.is_in_key(restricted.column),
        );
        let (operand, values, input) = match &equality.other {
            Term::Value(sql) if equality.is_list => {
                let (text, limit) = (as_text("v", column.kind), MAX_ROWS + 1);
                let set =
                    format!("ARRAY(SELECT {text} FROM (SELECT unnest({sql}) LIMIT {limit}) l (v))");
                (
                    format!("ANY ({sql})"),
                    is_in_key.then(|| self.set(set, Vec::new())),
                    None,
                )
            }
            Term::Value(sql) => {
                let set = format!("ARRAY[{}]", as_text(sql, column.kind));
                (
                    format!("({sql})"),
                    is_in_key.then(|| self.set(set, Vec::new())),
                    None,
                )
            }
            Term::Column(other) => {
                let is_from_page = is_from_page(self.found, equality, self.reach);
                let rows = if is_from_page {
                    Rows::Page
                } else {
                    Rows::Scan(other.scan)
                };
                let value = other.sql(&column_name((other.scan, other.column)));
                let set = self.take(
                    rows,
                    (other.scan, other.column),
                    &as_text(&value, column.kind),
                );
                (
                    format!("ANY (ARRAY(SELECT {value} FROM {}))", rows.name()),
                    Some(set),
                    Some(set),
                )
            }
        };
        let own = restricted.sql(&escape_identifier(&column.name));
        let (conditions, inputs) = self.filters.entry(restricted.scan).or_default();
        conditions.push(format!("({own}){collation} {operator} {operand}"));
        inputs.extend(input);
        Bound {
            column: restricted.column,
            values,
            is_constant: is_constant(equality),
        }
    }

    /// Under a page, the columns that are only shown are read from the result's rows alone.
    fn reads(&mut self, index: usize, bounds: Vec<Bound>) -> Vec<Read> {
        let (scan, mut reads) = (&self.found.all[index], Vec::new());
        let (table, mut columns) = (&scan.table, &scan.deciding | &scan.shown);
        let has_key = table.has_key_in(&table.primary_key) == Some(true);
        if self.reach == Reach::Page && scan.outermost.is_some() && has_key {
            columns.clone_from(&scan.deciding);
            if scan.shown.iter().any(|it| !table.primary_key.contains(it)) {
                let in_page = table.primary_key.iter().map(|&column| {
                    let text = as_text(&column_name((index, column)), table.columns[column].kind);
                    let values = Some(self.take(Rows::Page, (index, column), &text));
                    Bound {
                        column,
                        values,
                        is_constant: false,
                    }
                });
                reads.push(Read {
                    table: Arc::clone(table),
                    columns: scan.shown.clone(),
                    bounds: in_page.chain(bounds.iter().cloned()).collect(),
                    decides_rows: false,
                });
            }
        }
        if scan.role != Role::Unused {
            reads.push(Read {
                table: Arc::clone(table),
                columns,
                bounds,
                decides_rows: true,
            });
        }
        reads
    }

    /// The set of the `text` of each of `rows`, which is made from `column`.
    fn take(&mut self, rows: Rows, column: (usize, usize), text: &str) -> usize {
        self.taken.entry(rows).or_default().insert(column);
        let filter = self.filters.get(&column.0).filter(|_| rows != Rows::Page);
        let inputs = filter.map(|it| it.1.clone()).unwrap_or_default();
        self.set(format!("ARRAY(SELECT {text} FROM {})", rows.name()), inputs)
    }

    fn set(&mut self, sql: String, inputs: Vec<usize>) -> usize {
        self.sets
            .iter()
            .position(|it| it.sql == sql)
            .unwrap_or_else(|| {
                self.sets.push(ValueSet { sql, inputs });
                self.sets.len() - 1
            })
    }

    fn cte(&self, rows: Rows, page: Option<&Page<'_>>) -> Option<String> {
        let columns: Vec<_> = self
            .taken
            .get(&rows)?
            .iter()
            .map(|&it| (it, column_name(it)))
            .collect();
        let query = match rows {
            Rows::Page => page?.sql(self.found, &columns)?,
            Rows::Scan(scan) => {
                let table = &self.found.all[scan].table;
                let list = columns.iter().map(|((_, column), name)| {
                    format!(
                        "{} AS {name}",
                        escape_identifier(&table.columns[*column].name)
                    )
                });
                let (list, filter) = (list.collect::<Vec<_>>(), &self.filters.get(&scan)?.0);
                format!(
                    "SELECT {} FROM {} WHERE {}",
                    list.join(", "),
                    table.name,
                    filter.join(" AND ")
                )
            }
        };
        Some(format!(
            "{} AS MATERIALIZED ({query} LIMIT {})",
            rows.name(),
            MAX_ROWS + 1
        ))
    }
}

impl Rows {
    fn name(self) -> String {
        match self {
            Self::Page => "page".to_owned(),
            Self::Scan(scan) => format!("scan_{scan}"),
        }
    }
}

/// The space keeps it apart from the names in the user's statement.
fn column_name((scan, column): (usize, usize)) -> String {
    format!("\"key {scan} {column}\"")
}

/// `value` as the log prints it. A cast to text would print a boolean in another way.
fn as_text(value: &str, kind: Option<Kind>) -> String {
    match kind {
        Some(Kind::Bytes) => format!("chr(92) || 'x' || encode({value}, 'hex')"),
        _ => format!("CASE WHEN ({value}) IS NOT NULL THEN concat({value}) END"),
    }
}
