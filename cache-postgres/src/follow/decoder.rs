//! Turns the messages of the log into a batch of rows and clears.

use std::collections::{BTreeSet, HashMap};

use super::batch::{Batch, Scope};
use super::feed::Feed;
use super::overload::{Overload, RowAction};
use super::projection::Projection;
use crate::error::FeedError;
use crate::setup::{Catalog, Marker};
use crate::wire::pgoutput::{Change, Message, Oid, RelationColumn};
use crate::wire::{Event, Lsn};

pub(super) const NEWLY_FOLLOWED: &str = "the slot is new, or the table has joined the publication";
const UNKNOWN_TABLE: &str = "the log names a table that this instance does not follow";
const MISSING_COLUMN: &str = "a column is missing from the log, or from the replica identity";

pub(super) struct Decoder<'a> {
    feed: &'a Feed,
    pub(super) batch: Batch,
    pub(super) overload: Overload,
    /// What the tables cover that are new to the publication or to the slot.
    pub(super) added: BTreeSet<Scope>,
    /// The transaction whose changes are arriving.
    xid: Option<u32>,
    position: Lsn,
    columns: HashMap<Oid, Vec<RelationColumn>>,
    /// Worked out from `columns` and the catalog, as rows need them.
    projections: HashMap<Oid, Vec<Projection>>,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(feed: &'a Feed) -> Self {
        Self {
            feed,
            batch: Batch::default(),
            overload: Overload::new(feed.tables.len()),
            added: BTreeSet::new(),
            xid: None,
            position: Lsn::ZERO,
            columns: HashMap::new(),
            projections: HashMap::new(),
        }
    }

    /// Every transaction that committed before this position has been taken in whole.
    pub(super) fn position(&self) -> Lsn {
        self.position
    }

    pub(super) fn xid(&self) -> Option<u32> {
        self.xid
    }

    /// For when the catalog may have changed.
    pub(super) fn forget_projections(&mut self) {
        self.projections.clear();
    }

    pub(super) fn introduces_unknown_table(&self, event: &Event, catalog: &Catalog) -> bool {
        let table = match event {
            Event::Message(Message::Relation(table, _)) => Some(*table),
            Event::Message(Message::Emitted { prefix, content }) => {
                Marker::parse(&self.feed.name, prefix, content).map(Marker::table)
            }
            _ => None,
        };
        table.is_some_and(|it| catalog.tables_of(it).is_empty())
    }

    pub(super) fn take_in(&mut self, event: Event, catalog: &Catalog) -> Result<(), FeedError> {
        match event {
            // This lets the slot pass the changes to other tables and databases.
            Event::Progress(position) if self.xid.is_none() => {
                self.position = self.position.max(position);
            }
            Event::Progress(_) | Event::Message(Message::Other) => {}
            Event::Message(Message::Begin { xid }) => self.xid = Some(xid),
            Event::Message(Message::Commit { end }) => (self.xid, self.position) = (None, end),
            Event::Message(Message::Relation(table, columns)) => {
                self.columns.insert(table, columns);
                self.projections.remove(&table);
            }
            Event::Message(Message::Change(table, change)) => {
                self.add_change(table, &change, catalog)?;
            }
            Event::Message(Message::Truncate(tables)) => {
                for table in tables {
                    self.add_clear(table, "the table was truncated", catalog);
                }
            }
            Event::Message(Message::Emitted { prefix, content }) => {
                if let Some(marker) = Marker::parse(&self.feed.name, &prefix, &content) {
                    self.add_marker(marker, catalog);
                }
            }
        }
        Ok(())
    }

    fn add_change(
        &mut self,
        oid: Oid,
        change: &Change,
        catalog: &Catalog,
    ) -> Result<(), FeedError> {
        let (Some(xid), Some(columns)) = (self.xid, self.columns.get(&oid)) else {
            return Err(FeedError::malformed("a row out of order"));
        };
        self.batch.count_change(xid, change.bytes);
        let projections = self.projections.entry(oid).or_insert_with(|| {
            let project = |index| Projection::new(index, &self.feed.tables[index], columns);
            catalog.tables_of(oid).into_iter().map(project).collect()
        });
        if projections.is_empty() {
            self.batch.add_clear(Scope::Namespace, UNKNOWN_TABLE);
        }
        for projection in projections {
            let table = projection.table;
            // Clearing the whole namespace would be too high a price for catching up.
            let action = match self.feed.tables[table].caches[..] {
                [] => RowAction::Evict,
                _ => self.overload.action(table, xid),
            };
            let rows = match action {
                RowAction::Skip => continue,
                RowAction::Clear => Err("rows change faster than they can be evicted"),
                RowAction::Evict => projection.rows(change).ok_or(MISSING_COLUMN),
            };
            match rows {
                Ok(rows) => self.batch.add_rows(table, rows.into_iter().flatten()),
                Err(reason) => self.batch.add_clear(Scope::Table(table), reason),
            }
        }
        Ok(())
    }

    fn add_marker(&mut self, marker: Marker, catalog: &Catalog) {
        let reason = match marker {
            Marker::Clear(_) => "the table's partitions have changed",
            Marker::Added(table) => {
                self.added.extend(scopes(table, catalog));
                NEWLY_FOLLOWED
            }
        };
        self.add_clear(marker.table(), reason, catalog);
    }

    fn add_clear(&mut self, table: Oid, reason: &'static str, catalog: &Catalog) {
        if let Some(xid) = self.xid {
            self.batch.add_xid(xid);
        }
        for scope in scopes(table, catalog) {
            let is_known = scope != Scope::Namespace;
            let reason = if is_known { reason } else { UNKNOWN_TABLE };
            self.batch.add_clear(scope, reason);
        }
    }
}

fn scopes(table: Oid, catalog: &Catalog) -> Vec<Scope> {
    let tables = catalog.tables_of(table);
    if tables.is_empty() {
        return vec![Scope::Namespace];
    }
    tables.into_iter().map(Scope::Table).collect()
}
