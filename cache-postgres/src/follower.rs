//! Following all tables at once, with rules that are made from the catalog.

#![allow(missing_docs, reason = "only `cache-sqlx` sees these")]

use std::collections::HashSet;

use bytes::Bytes;
use cache_core::store::{Group, Invalidation, Target};
use serde::Deserialize;

use crate::wire::pgoutput::{Change, RelationColumn};

/// Says what a change to any table outdates.
pub trait Follower: Send + Sync {
    /// The rule for the rows of `table`, or of one of its partitions, which have these `columns`.
    fn rule(&self, table: &TableSchema, columns: &[RelationColumn]) -> Box<dyn Rule>;

    /// The feed has read the catalog, and found this [fingerprint](Schema::fingerprint).
    fn note_fingerprint(&self, fingerprint: &str);
}

pub trait Rule: Send + Sync {
    /// Adds what `change` outdates. Without one, any row of the table may have changed.
    fn add_outdated(&self, change: Option<&Change>, outdated: &mut HashSet<Invalidation>);
}

/// The tables whose changes the feed gets.
#[derive(Debug)]
pub struct Schema {
    /// It changes with each migration, and the feed then clears the namespace.
    pub fingerprint: String,
    pub tables: Vec<TableSchema>,
}

#[derive(Debug)]
pub struct TableSchema {
    /// With its schema, and quoted for SQL.
    pub name: String,
    /// Its own id, and those of its partitions.
    pub relations: Vec<u32>,
    pub columns: Vec<ColumnSchema>,
    pub primary_key: Vec<String>,
    pub indexes: Vec<IndexSchema>,
}

#[derive(Debug)]
pub struct ColumnSchema {
    pub name: String,
    /// That of the type inside its domains. `None` for an array.
    pub output_function: Option<String>,
    /// `None` unless its collation takes different texts as equal.
    pub collation: Option<Collation>,
    pub is_generated: bool,
    /// Old rows have it in the log, in every partition.
    pub in_identity: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Collation {
    pub oid: u32,
    /// `None` if it has rules of its own.
    pub locale: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct IndexSchema {
    pub columns: Vec<String>,
    /// The columns that its expressions use.
    pub expression_columns: Vec<String>,
    /// No two rows have the same `columns`.
    pub is_unique: bool,
}

/// A writer's message in the log, which asks to be told when the feed has passed it.
pub(crate) struct Request<'a> {
    pub(crate) token: &'a str,
    /// That of the catalog, as the writer knows it.
    pub(crate) fingerprint: &'a str,
}

impl<'a> Request<'a> {
    /// Any role can write a message, so the token is checked before it becomes a tag.
    pub(crate) fn parse(message: &'a Bytes) -> Option<Self> {
        let (token, fingerprint) = str::from_utf8(message).ok()?.split_once(' ')?;
        let is_token = token.len() == 32 && token.bytes().all(|it| it.is_ascii_hexdigit());
        is_token.then_some(Self { token, fingerprint })
    }

    pub(crate) fn message(&self) -> String {
        format!("{} {}", self.token, self.fingerprint)
    }

    pub(crate) fn tag(&self) -> Group {
        Group::Tag(format!("sql:@commit-{}", self.token).into())
    }

    /// It travels behind the invalidations of the writer's changes.
    pub(crate) fn answer(&self) -> Invalidation {
        Invalidation::Evict(Target::Group(self.tag()))
    }
}
