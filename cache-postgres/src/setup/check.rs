//! Whether the role and the tables are fit to follow.

use super::catalog::{Catalog, Relation, TableInfo};
use crate::error::{FeedError, code};
use crate::row::sealed::ColumnType;
use crate::table::Table;
use crate::wire::{LogStream, Server, escape_identifier};

/// Tries a replication connection, since each service has its own way to grant one.
pub(crate) async fn check_rights(server: &Server) -> Result<(), FeedError> {
    let Err(error) = LogStream::open(server).await else {
        return Ok(());
    };
    // Many instances that start together can use up `max_wal_senders` for a moment.
    if error.has_code(code::TOO_MANY_CONNECTIONS) {
        return Ok(());
    }
    let error = error.context("the feed cannot open a replication connection");
    if !error.has_code(code::INSUFFICIENT_PRIVILEGE) {
        return Err(error);
    }
    let role = escape_identifier(server.user());
    Err(error.with_sql(format!(
        "ALTER ROLE {role} REPLICATION; -- On RDS: GRANT rds_replication TO {role};"
    )))
}

pub(crate) fn check_tables(tables: &[Table], catalog: &Catalog) -> Result<(), FeedError> {
    let check = |(table, info): (&Table, &Option<TableInfo>)| match info {
        Some(info) => check_table(table, info),
        None => Err(FeedError::setup(format!(
            "there is no table {:?}",
            table.name
        ))),
    };
    let results = tables.iter().zip(&catalog.tables).map(check);
    FeedError::all(results.filter_map(Result::err))
}

/// Many columns allow a NULL and never have one, so this is no error.
pub(crate) fn warn_of_nulls(tables: &[Table], catalog: &Catalog) {
    for (table, info) in tables.iter().zip(&catalog.tables) {
        let columns = info.iter().flat_map(|it| &it.columns);
        for column in columns.filter(|it| it.is_nullable) {
            let mut wanted = table.columns.iter();
            if wanted.any(|(name, wanted)| *name == column.name && !wanted.takes_null) {
                tracing::warn!(
                    table = table.name,
                    column = column.name,
                    "the column is not read as an `Option`, so a NULL clears what the table covers",
                );
            }
        }
    }
}

fn check_table(table: &Table, info: &TableInfo) -> Result<(), FeedError> {
    check_kind(info)?;
    let columns = table.columns.iter();
    FeedError::all(columns.filter_map(|(name, wanted)| check_column(info, name, wanted).err()))?;
    FeedError::all(
        info.leaves()
            .filter_map(|it| check_identity(table, it).err()),
    )
}

fn check_kind(info: &TableInfo) -> Result<(), FeedError> {
    let name = &info.root.name;
    let problem = if let Some(Relation { name, .. }) = info.relations().find(|it| !it.is_logged) {
        format!("{name} is a view or an unlogged or foreign table, so its changes are not logged")
    } else if info.children.iter().any(|it| !it.is_partition) {
        format!("other tables inherit from {name}, and the feed follows only partitions")
    } else if info.root.is_partitioned && !info.root.has_primary_key {
        format!(
            "{name} needs a primary key, or a new partition would have no replica identity and \
             updates of it would fail"
        )
    } else {
        return Ok(());
    };
    Err(FeedError::setup(problem))
}

fn check_column(info: &TableInfo, name: &str, wanted: &ColumnType) -> Result<(), FeedError> {
    let table = &info.root.name;
    let problem = match info.columns.iter().find(|it| it.name == name) {
        None => format!("{table} has no column {name:?}"),
        Some(column) if column.is_generated => {
            format!("{name:?} of {table} is generated, and the log lacks such columns")
        }
        Some(column) if !wanted.output_functions.contains(&&*column.output_function) => format!(
            "{name:?} of {table} has the type {}, which cannot be read as `{}`",
            column.type_name, wanted.rust_name,
        ),
        Some(_) => return Ok(()),
    };
    Err(FeedError::setup(problem))
}

fn check_identity(table: &Table, relation: &Relation) -> Result<(), FeedError> {
    let name = &relation.name;
    let mut columns = table.columns.iter().map(|(column, _)| column);
    let problem = if relation.identity.is_empty() {
        format!("{name} has no replica identity, so its updates fail whenever it is published")
    } else if !relation.can_be_published {
        return Err(FeedError::setup(format!(
            "the replica identity of {name} has a generated column, so its updates fail whenever \
             it is published: use a unique index without one"
        )));
    } else if let Some(column) = columns.find(|it| !relation.identity.contains(it)) {
        format!("the replica identity of {name} lacks {column:?}, so old rows would lack it too")
    } else {
        return Ok(());
    };
    Err(FeedError::setup(problem).with_sql(format!("ALTER TABLE {name} REPLICA IDENTITY FULL;")))
}
