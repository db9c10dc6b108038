//! Whether the role and the tables are fit to follow.

use super::catalog::{Catalog, ColumnInfo, Generated, Relation, TableInfo};
use crate::error::{FeedError, code};
use crate::row::ColumnType;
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

/// A new partition does not inherit its table's replica identity. Its updates and deletes clear until
/// it has one, but that must not keep instances from starting.
pub(crate) fn lacking_partitions(tables: &[Table], catalog: &Catalog) -> Result<(), FeedError> {
    let known = tables.iter().zip(&catalog.tables);
    let known = known.filter_map(|(table, info)| Some((table, info.as_ref()?)));
    FeedError::all(known.flat_map(|(table, info)| {
        let partitions = info
            .leaves()
            .filter(|it| it.is_partition && it.can_be_published);
        partitions.filter_map(move |it| check_identity(table, info, it).err())
    }))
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
                    "the column is not read as an `Option`, so a NULL clears the namespace",
                );
            }
        }
    }
}

fn check_table(table: &Table, info: &TableInfo) -> Result<(), FeedError> {
    check_kind(info)?;
    let columns = table.columns.iter();
    FeedError::all(columns.filter_map(|(name, wanted)| check_column(info, name, wanted).err()))?;
    let others = info
        .leaves()
        .filter(|it| !(it.is_partition && it.can_be_published));
    FeedError::all(others.filter_map(|it| check_identity(table, info, it).err()))
}

fn check_kind(info: &TableInfo) -> Result<(), FeedError> {
    let name = &info.root.name;
    let problem = if let Some(Relation { name, .. }) = info.relations().find(|it| !it.is_logged) {
        format!("{name} is a view or an unlogged or foreign table, so its changes are not logged")
    } else if info.children.iter().any(|it| !it.is_partition) {
        format!("other tables inherit from {name}, and the feed follows only partitions")
    } else if info.root.is_partitioned && info.root.primary_key.is_empty() {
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
    let fits = |it: &ColumnInfo| {
        wanted.output_functions.contains(&&*it.output_function) && wanted.arrays == it.arrays
    };
    let problem = match info.column(name) {
        None => format!("{table} has no column {name:?}"),
        Some(column) if column.generated.is_some() => {
            format!("{name:?} of {table} is generated, and the log lacks such columns")
        }
        Some(column) if !fits(column) => format!(
            "{name:?} of {table} has the type {}, which cannot be read as `{}`",
            column.type_name,
            wanted.name(),
        ),
        Some(_) => return Ok(()),
    };
    Err(FeedError::setup(problem))
}

fn check_identity(table: &Table, info: &TableInfo, relation: &Relation) -> Result<(), FeedError> {
    let name = &relation.name;
    let mut columns = table.columns.iter().map(|(column, _)| column);
    let problem = if relation.identity.is_empty() {
        format!("{name} has no replica identity, so its updates fail whenever it is published")
    } else if !relation.can_be_published {
        format!(
            "the replica identity of {name} has a virtual column, so its updates fail whenever it \
             is published"
        )
    } else if let Some(column) = columns.find(|it| !relation.identity.contains(it)) {
        format!("the replica identity of {name} lacks {column:?}, so old rows lack it too")
    } else {
        return Ok(());
    };
    // From version 18, `FULL` with a generated column fails updates under most publications.
    let has_virtual = info.has_generated(Generated::Virtual);
    let avoids_full = has_virtual || info.has_generated(Generated::Stored);
    Err(
        match identity_index(table, info, relation).filter(|_| avoids_full) {
            Some(sql) => FeedError::setup(problem).with_sql(sql),
            None if has_virtual => FeedError::setup(format!(
                "{problem}; with a virtual column it needs a unique index of NOT NULL columns as its \
             replica identity"
            )),
            None => FeedError::setup(problem)
                .with_sql(format!("ALTER TABLE {name} REPLICA IDENTITY FULL;")),
        },
    )
}

/// The SQL for a replica identity of the primary key and the followed columns. `None` if there is no
/// such key, or one of those columns can be NULL.
fn identity_index(table: &Table, info: &TableInfo, relation: &Relation) -> Option<String> {
    let mut columns = relation.primary_key.clone();
    columns.first()?;
    for (name, _) in &table.columns {
        info.column(name).filter(|it| !it.is_nullable)?;
        columns.extend((!columns.contains(name)).then(|| name.clone()));
    }
    let (name, index) = (
        &relation.name,
        format!("cache_{}_{}", columns.join("_"), relation.short_name),
    );
    let columns: Vec<_> = columns.iter().map(|it| escape_identifier(it)).collect();
    let (columns, index) = (columns.join(", "), escape_identifier(&index));
    Some(format!(
        "CREATE UNIQUE INDEX CONCURRENTLY {index} ON {name} ({columns});\n\
         ALTER TABLE {name} REPLICA IDENTITY USING INDEX {index};"
    ))
}
