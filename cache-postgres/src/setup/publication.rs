//! Keeps in the publication the tables that some running instance follows.
//!
//! During a deploy that is more than any one version names. Taking a table out is always safe,
//! since an instance that misses it puts it back, and has what it covers cleared.

use std::collections::BTreeMap;

use super::catalog::{Catalog, Published};
use super::marker::Marker;
use super::name::FeedName;
use crate::error::{FeedError, code};
use crate::wire::Connection;

/// With `publish_via_partition_root`, a `TRUNCATE` of one partition would not be sent.
const OPTIONS: &str =
    "(publish = 'insert, update, delete, truncate', publish_via_partition_root = false)";

/// The statements that would bring the publication up to date.
pub(crate) struct PublicationPlan {
    statements: Vec<String>,
    /// What is wrong and is not the feed's to mend. It can follow all the same.
    pub(crate) warning: Option<FeedError>,
}

impl PublicationPlan {
    pub(crate) fn new(feed: &FeedName, catalog: &Catalog) -> Result<Self, FeedError> {
        let name = feed.identifier();
        let mut statements = Vec::new();
        let (published, is_complete) = match &catalog.publication {
            Some(it) if it.is_plain => (&it.tables[..], it.is_complete),
            Some(_) => {
                let message = format!(
                    "the publication {name} must list its tables, with no row filter or column list"
                );
                return Err(FeedError::setup(message).with_sql(format!("DROP PUBLICATION {name};")));
            }
            None => {
                statements.push(format!("CREATE PUBLICATION {name};"));
                (&[][..], true)
            }
        };

        let followed = catalog.tables.iter().flatten();
        let followed: BTreeMap<_, _> = followed.map(|it| (it.root.oid, it)).collect();
        let is_wanted = |table: &Published| match followed.get(&table.oid) {
            Some(own) => own.can_be_published(),
            None => catalog.peers.iter().any(|it| it.contains(&table.oid)),
        };
        let mut warnings = Vec::new();
        for table in published.iter().filter(|it| !is_wanted(it)) {
            let drop = format!("ALTER PUBLICATION {name} DROP TABLE ONLY {};", table.name);
            if table.is_owned {
                statements.push(drop);
                continue;
            }
            let message = if followed.contains_key(&table.oid) {
                format!(
                    "updates and deletes of {} fail now: it is published without a usable replica \
                     identity, and the feed's role may not take it out",
                    table.name,
                )
            } else {
                format!("{} is published, but no instance follows it", table.name)
            };
            warnings.push(FeedError::setup(message).with_sql(drop));
        }

        if !is_complete {
            statements.push(format!("ALTER PUBLICATION {name} SET {OPTIONS};"));
            statements.extend(published.iter().map(|it| Marker::added_sql(feed, &it.name)));
        }
        for (oid, table) in followed {
            if table.can_be_published() && !published.iter().any(|it| it.oid == oid) {
                let table = &table.root.name;
                statements.push(format!("ALTER PUBLICATION {name} ADD TABLE ONLY {table};"));
                statements.push(Marker::added_sql(feed, table));
            }
        }
        Ok(Self {
            statements,
            warning: FeedError::all(warnings).err(),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.statements.is_empty()
    }

    /// The locks that this takes do not conflict with reads or writes of rows, even while it waits.
    pub(crate) async fn apply(&self, sql: &mut Connection) -> Result<(), FeedError> {
        if self.is_empty() {
            return Ok(());
        }
        let statements = self.statements.join("\n");
        let limited = format!("SET LOCAL lock_timeout = '3s';\n{statements}");
        sql.execute(&limited).await.map_err(|error| {
            let error = error.context("the feed cannot set up its publication");
            if error.has_code(code::INSUFFICIENT_PRIVILEGE) {
                return error.with_sql(&statements);
            }
            error
        })?;
        tracing::info!(statements, "the change feed has changed its publication");
        Ok(())
    }
}
