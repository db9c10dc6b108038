//! The followed tables and the publication, as the database has them now.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::name::FeedName;
use crate::error::FeedError;
use crate::follower::{Collation, IndexSchema};
use crate::row::{Spelling, Spellings};
use crate::table::Table;
use crate::wire::pgoutput::Oid;
use crate::wire::{Connection, escape_literal};

#[derive(Default, Deserialize)]
pub(crate) struct Catalog {
    /// The server's major version.
    pub(super) version: u32,
    /// Whether the server limits the log that a slot can hold.
    pub(super) caps_slots: bool,
    /// It changes with whatever can change the results of queries, or hide changes, without a row in
    /// the log: the tables' columns, names and partitions, their publication, and a failover.
    pub(crate) fingerprint: String,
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
    /// Empty unless the feed follows all tables.
    pub(super) indexes: Vec<IndexSchema>,
}

#[derive(Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "independent catalog facts")]
pub(super) struct Relation {
    pub(super) oid: Oid,
    /// With its schema, and quoted for SQL.
    pub(super) name: String,
    /// The feed's role may add it to a publication.
    pub(super) is_owned: bool,
    pub(super) is_partitioned: bool,
    pub(super) is_partition: bool,
    /// Its name without a schema or quotes.
    pub(super) short_name: String,
    /// It is a table, and its changes reach the log.
    pub(super) is_logged: bool,
    pub(super) primary_key: Vec<String>,
    /// The columns that an old row has in the log.
    pub(super) identity: Vec<String>,
    pub(super) identity_has_generated: bool,
    /// If not, publishing it makes the application's updates and deletes fail.
    pub(super) can_be_published: bool,
}

#[derive(Deserialize)]
pub(super) struct ColumnInfo {
    pub(super) name: String,
    pub(super) type_name: String,
    /// That of its elements, if it is an array.
    pub(super) output_function: String,
    /// 1 for an array, and more for an array of a domain over one.
    pub(super) arrays: u8,
    pub(super) is_nullable: bool,
    /// `None` unless its collation takes different texts as equal.
    pub(super) collation: Option<Collation>,
    pub(super) generated: Option<Generated>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Generated {
    Stored,
    Virtual,
}

#[derive(Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "independent catalog facts")]
pub(super) struct Publication {
    /// An operator has set its comment to `paused`.
    pub(super) is_paused: bool,
    /// The feed's role may alter it.
    pub(super) is_owned: bool,
    /// It makes updates fail whose replica identity has a stored generated column.
    pub(super) omits_generated: bool,
    /// It sends every kind of change, under the id of the partition that has the row.
    pub(super) is_complete: bool,
    /// It sends updates or deletes, which therefore need a replica identity.
    pub(super) has_updates: bool,
    /// It lists its tables, with all their rows and columns.
    pub(super) is_plain: bool,
    pub(super) tables: Vec<Published>,
}

#[derive(Deserialize)]
pub(super) struct Published {
    pub(super) oid: Oid,
    /// With its schema, and quoted for SQL.
    pub(super) name: String,
    /// It or a partition has no usable replica identity.
    pub(super) lacks_identity: bool,
    /// The feed's role may add it to a publication.
    pub(super) is_owned: bool,
}

impl Catalog {
    /// Comes once for each connection. Planning the query takes far longer than running it, and the
    /// leader reads no change meanwhile. Without `tables` it reads them all.
    pub(crate) async fn prepare(
        sql: &mut Connection,
        feed: &FeedName,
        tables: &[Table],
    ) -> Result<(), FeedError> {
        let names: Vec<_> = tables.iter().map(|it| escape_literal(&it.name)).collect();
        let names = match tables {
            [] => "NULL::text[]".to_owned(),
            _ => format!("ARRAY[{}]", names.join(", ")),
        };
        let query = format!(
            "PREPARE read_catalog AS\n\
             WITH RECURSIVE given (names, feed, lock_class) AS (VALUES ({names}, {}, {})),\n{}",
            feed.literal(),
            feed.lock_class(),
            include_str!("catalog.sql"),
        );
        sql.execute(&query).await
    }

    pub(crate) async fn read(sql: &mut Connection) -> Result<Self, FeedError> {
        sql.fetch("EXECUTE read_catalog").await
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

    /// For each followed column of the table at `index`, how the values that a closure gets can differ
    /// from equal ones.
    pub(crate) fn spellings(&self, index: usize, table: &Table) -> Vec<Spellings> {
        let info = self.tables.get(index).and_then(Option::as_ref);
        let columns = table.columns.iter().map(|(name, wanted)| {
            let column = info.and_then(|it| it.column(name));
            column
                .filter(|_| wanted.keeps_spelling)
                .map(ColumnInfo::spellings)
        });
        columns.map(Option::unwrap_or_default).collect()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.publication.as_ref().is_some_and(|it| it.is_paused)
    }

    /// If not, a feed that has read the whole log may still have missed changes.
    pub(crate) fn publishes_every_change(&self) -> bool {
        self.publication.as_ref().is_some_and(|publication| {
            let is_whole = |table: &TableInfo| {
                publication.tables.iter().any(|it| it.oid == table.root.oid)
                    && table.relations().all(|it| it.is_logged)
                    && table.children.iter().all(|it| it.is_partition)
            };
            publication.is_plain
                && publication.is_complete
                && self.tables.iter().flatten().all(is_whole)
        })
    }
}

impl ColumnInfo {
    fn spellings(&self) -> Spellings {
        match (&*self.output_function, self.collation.is_some()) {
            ("bpcharout", true) => &[Spelling::Collation, Spelling::Padding],
            ("bpcharout", false) => &[Spelling::Padding],
            (_, true) => &[Spelling::Collation],
            ("citextout" | "uuid_out", _) => &[Spelling::Case],
            ("numeric_out", _) => &[Spelling::Scale],
            _ => &[],
        }
    }
}

impl TableInfo {
    pub(super) fn relations(&self) -> impl Iterator<Item = &Relation> {
        std::iter::once(&self.root).chain(&self.children)
    }

    pub(super) fn column(&self, name: &str) -> Option<&ColumnInfo> {
        self.columns.iter().find(|it| it.name == name)
    }

    pub(super) fn has_generated(&self, kind: Generated) -> bool {
        self.columns.iter().any(|it| it.generated == Some(kind))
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
