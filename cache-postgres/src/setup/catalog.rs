//! The followed tables and the publication, as the database has them now.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::name::FeedName;
use crate::error::FeedError;
use crate::table::Table;
use crate::wire::pgoutput::Oid;
use crate::wire::{Connection, escape_literal};

#[derive(Default, Deserialize)]
pub(crate) struct Catalog {
    /// In the order of the feed's tables. `None` for one that does not exist.
    pub(super) tables: Vec<Option<TableInfo>>,
    pub(super) publication: Option<Publication>,
    /// The tables of each other instance. Empty unless the publication has a table that this
    /// instance does not follow.
    pub(super) peers: Vec<BTreeSet<Oid>>,
}

#[derive(Deserialize)]
pub(super) struct TableInfo {
    pub(super) root: Relation,
    /// Its partitions at every level, and tables that inherit from it.
    pub(super) children: Vec<Relation>,
    pub(super) columns: Vec<ColumnInfo>,
}

#[derive(Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "independent catalog facts")]
pub(super) struct Relation {
    pub(super) oid: Oid,
    /// With its schema, and quoted for SQL.
    pub(super) name: String,
    pub(super) is_partitioned: bool,
    pub(super) is_partition: bool,
    /// The transaction that gave it its parent. It changes if it is detached and attached again.
    attached_by: Option<String>,
    /// It is a table, and its changes reach the log.
    pub(super) is_logged: bool,
    pub(super) has_primary_key: bool,
    /// The columns that an old row has in the log.
    pub(super) identity: Vec<String>,
    /// If not, publishing it makes the application's updates and deletes fail.
    pub(super) can_be_published: bool,
}

#[derive(Deserialize)]
pub(super) struct ColumnInfo {
    pub(super) name: String,
    pub(super) type_name: String,
    pub(super) output_function: String,
    pub(super) is_nullable: bool,
    pub(super) is_generated: bool,
}

#[derive(Deserialize)]
pub(super) struct Publication {
    /// It sends every kind of change, under the id of the partition that has the row.
    pub(super) is_complete: bool,
    /// It lists its tables, with all their rows and columns.
    pub(super) is_plain: bool,
    pub(super) tables: Vec<Published>,
}

#[derive(Deserialize)]
pub(super) struct Published {
    pub(super) oid: Oid,
    /// With its schema, and quoted for SQL.
    pub(super) name: String,
    /// The feed's role may take it out of the publication, and put it back.
    pub(super) is_owned: bool,
}

impl Catalog {
    pub(crate) async fn read(
        sql: &mut Connection,
        feed: &FeedName,
        tables: &[Table],
    ) -> Result<Self, FeedError> {
        let names: Vec<_> = tables.iter().map(|it| escape_literal(&it.name)).collect();
        let query = format!(
            "WITH RECURSIVE given (names, feed, lock_class) AS (VALUES (ARRAY[{}], {}, {})),\n{}",
            names.join(", "),
            feed.literal(),
            feed.lock_class(),
            include_str!("catalog.sql"),
        );
        sql.fetch(&query).await
    }

    /// The ids of the followed tables, without their partitions.
    pub(crate) fn followed(&self) -> BTreeSet<Oid> {
        self.tables.iter().flatten().map(|it| it.root.oid).collect()
    }

    /// The places, among the feed's tables, of those that `relation` is or is a partition of.
    pub(crate) fn tables_of(&self, relation: Oid) -> Vec<usize> {
        let has_it = |table: &TableInfo| table.relations().any(|it| it.oid == relation);
        let tables = self.tables.iter().enumerate();
        let tables = tables.filter(|(_, table)| table.as_ref().is_some_and(has_it));
        tables.map(|(index, _)| index).collect()
    }

    /// The tables that have gained or lost a partition since `earlier`. The log does not show the
    /// rows that come and go with one.
    pub(crate) fn repartitioned_since(&self, earlier: &Self) -> Vec<Oid> {
        let pairs = self.tables.iter().zip(&earlier.tables);
        pairs
            .filter_map(|(now, then)| now.as_ref().zip(then.as_ref()))
            .filter(|(now, then)| now.root.oid == then.root.oid)
            .filter(|(now, then)| now.attachments().ne(then.attachments()))
            .map(|(now, _)| now.root.oid)
            .collect()
    }

    /// Whether another instance follows every table that this one does, and more.
    pub(crate) fn has_peer_with_more_tables(&self) -> bool {
        let own = self.followed();
        let has_more = |peer: &BTreeSet<Oid>| peer.len() > own.len() && peer.is_superset(&own);
        self.peers.iter().any(has_more)
    }
}

impl TableInfo {
    pub(super) fn relations(&self) -> impl Iterator<Item = &Relation> {
        std::iter::once(&self.root).chain(&self.children)
    }

    fn attachments(&self) -> impl Iterator<Item = (Oid, &Option<String>)> {
        self.children.iter().map(|it| (it.oid, &it.attached_by))
    }

    /// The relations that hold rows.
    pub(super) fn leaves(&self) -> impl Iterator<Item = &Relation> {
        self.relations().filter(|it| !it.is_partitioned)
    }

    /// Whether the application can go on updating it while it is published.
    pub(super) fn can_be_published(&self) -> bool {
        // Publishing it leaves out its unlogged partitions, and the tables that inherit from it.
        let is_included =
            |it: &&Relation| it.is_logged && (it.oid == self.root.oid || it.is_partition);
        let mut included = self.leaves().filter(is_included);
        self.root.is_logged && included.all(|it| it.can_be_published)
    }
}
