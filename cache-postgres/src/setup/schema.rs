//! The catalog of a feed that follows all tables.

use super::catalog::{Catalog, ColumnInfo, TableInfo};
use crate::follower::{ColumnSchema, Schema, TableSchema};
use crate::wire::pgoutput::Oid;

impl Catalog {
    /// Leaves out the tables that the feed cannot follow, or that its role may not publish.
    pub(crate) fn keep_followable(&mut self) {
        let owns_publication = self.publication.as_ref().is_none_or(|it| it.is_owned);
        let tables = std::mem::take(&mut self.tables).into_iter().flatten();
        let followable = tables.filter(|table| {
            table.can_be_published()
                && table.relations().all(|it| it.is_logged)
                && table.children.iter().all(|it| it.is_partition)
                // Without a primary key, a new partition would have no replica identity.
                && !(table.root.is_partitioned && table.root.primary_key.is_empty())
                && (self.publishes(table) || (owns_publication && table.root.is_owned))
        });
        self.tables = followable.map(Some).collect();
    }

    pub(crate) fn schema(&self) -> Schema {
        let tables = self.tables.iter().flatten();
        let published = tables.filter(|it| self.publishes(it));
        Schema {
            fingerprint: self.fingerprint.clone(),
            tables: published.map(describe).collect(),
        }
    }

    /// The table that `relation` is or is a partition of.
    pub(crate) fn table_schema(&self, relation: Oid) -> Option<TableSchema> {
        let mut tables = self.tables.iter().flatten();
        let table = tables.find(|table| table.relations().any(|it| it.oid == relation));
        table.map(describe)
    }

    fn publishes(&self, table: &TableInfo) -> bool {
        let mut published = self.publication.iter().flat_map(|it| &it.tables);
        published.any(|it| it.oid == table.root.oid)
    }
}

fn describe(table: &TableInfo) -> TableSchema {
    let column = |column: &ColumnInfo| ColumnSchema {
        name: column.name.clone(),
        output_function: (column.arrays == 0).then(|| column.output_function.clone()),
        collation: column.collation.clone(),
        is_generated: column.generated.is_some(),
        in_identity: table.leaves().all(|it| it.identity.contains(&column.name)),
    };
    TableSchema {
        name: table.root.name.clone(),
        relations: table.relations().map(|it| it.oid).collect(),
        columns: table.columns.iter().map(column).collect(),
        primary_key: table.root.primary_key.clone(),
        indexes: table.indexes.clone(),
    }
}
