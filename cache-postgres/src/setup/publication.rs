//! Keeps in the publication the tables that some running instance follows, and none whose updates
//! would then fail.
//!
//! During a deploy that is more than any one version names. Taking a table out is always safe: it
//! changes the catalog's fingerprint for whoever follows the table.

use std::collections::BTreeMap;

use super::catalog::{Catalog, Generated, Publication, TableInfo};
use super::name::FeedName;
use crate::error::{FeedError, code};
use crate::wire::Connection;
use crate::wire::pgoutput::Oid;

/// With `publish_via_partition_root`, a `TRUNCATE` of one partition would not be sent.
const OPTIONS: &str =
    "(publish = 'insert, update, delete, truncate', publish_via_partition_root = false)";

/// From version 18, an update fails if its replica identity has a generated column that is not published.
const WITH_GENERATED: &str = "(publish_generated_columns = stored)";

/// With this no table needs a replica identity, and setting it locks none. The feed is then behind.
const WITHOUT_UPDATES: &str = "(publish = 'insert, truncate')";

/// The waits for a lock. The longer is for what the feed cannot follow without, and makes an
/// autovacuum give way.
const AT_ONCE: &str = "10ms";
const PATIENT: &str = "3s";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repairs {
    /// Only those without which the application's writes fail.
    Urgent,
    All,
}

/// The statements that would bring the publication up to date.
#[derive(Default)]
pub(crate) struct PublicationPlan {
    /// They are a transaction of their own, so that no other statement's failure undoes them.
    urgent: Vec<String>,
    /// Lets writes pass while a lock keeps `urgent` from running. `None` if it is in force.
    stopgap: Option<String>,
    others: Vec<String>,
    /// They take out tables that nobody follows, which can wait.
    tidying: Vec<String>,
    /// What is wrong and is not the feed's to mend. It can follow all the same.
    pub(crate) warnings: Vec<FeedError>,
}

impl PublicationPlan {
    pub(crate) fn new(
        feed: &FeedName,
        catalog: &Catalog,
        repairs: Repairs,
    ) -> Result<Self, FeedError> {
        let (name, mut plan) = (feed.identifier(), Self::default());
        let followed = catalog.tables.iter().flatten();
        let followed: BTreeMap<_, _> = followed.map(|it| (it.root.oid, it)).collect();
        if let Some(publication) = &catalog.publication {
            if !publication.is_plain {
                let message = format!(
                    "the publication {name} must list its tables, with no row filter or column list"
                );
                return Err(FeedError::setup(message).with_sql(format!("DROP PUBLICATION {name};")));
            }
            plan.let_writes_pass(&name, publication, &followed);
        }
        if repairs == Repairs::All {
            plan.follow(&name, catalog, &followed);
        }
        Ok(plan)
    }

    fn let_writes_pass(
        &mut self,
        name: &str,
        publication: &Publication,
        followed: &BTreeMap<Oid, &TableInfo>,
    ) {
        let mut mend = |table: &str, cause: &str, statement: String| {
            if publication.is_owned {
                return self.urgent.push(statement);
            }
            let message = format!(
                "updates and deletes of {table} fail now: it is published {cause}, and the feed's \
                 role may not alter the publication"
            );
            self.warnings
                .push(FeedError::setup(message).with_sql(statement));
        };
        // Also another version's tables, or this one would put back the updates that fail on them.
        for table in &publication.tables {
            let (root, info) = (&table.name, followed.get(&table.oid));
            if table.lacks_identity {
                let drop = format!("ALTER PUBLICATION {name} DROP TABLE ONLY {root};");
                mend(root, "without a usable replica identity", drop);
            } else if publication.omits_generated
                && info.is_some_and(|it| has_generated_identity(it))
            {
                let set = format!("ALTER PUBLICATION {name} SET {WITH_GENERATED};");
                mend(root, "without its generated columns", set);
            }
        }
        if publication.has_updates {
            self.stopgap = Some(format!("ALTER PUBLICATION {name} SET {WITHOUT_UPDATES};"));
        } else if !self.urgent.is_empty() {
            self.warnings.push(FeedError::setup(
                "the publication leaves out updates and deletes for as long as it has a locked table \
                 on which they would fail",
            ));
        }
    }

    fn follow(&mut self, name: &str, catalog: &Catalog, followed: &BTreeMap<Oid, &TableInfo>) {
        let publication = catalog.publication.as_ref();
        let published = publication.map_or(&[][..], |it| &it.tables);
        let is_owned = publication.is_none_or(|it| it.is_owned);
        match publication {
            None => self.others.push(format!("CREATE PUBLICATION {name};")),
            Some(it) if it.is_complete => {}
            Some(_) => self
                .others
                .push(format!("ALTER PUBLICATION {name} SET {OPTIONS};")),
        }

        let is_followed =
            |oid| followed.contains_key(oid) || catalog.peers.iter().any(|it| it.contains(oid));
        for table in published
            .iter()
            .filter(|it| !it.lacks_identity && !is_followed(&it.oid))
        {
            let drop = format!("ALTER PUBLICATION {name} DROP TABLE ONLY {};", table.name);
            // The role takes out only what it could put back for the next version.
            if is_owned && table.is_owned {
                self.tidying.push(drop);
            } else {
                let message = format!("{} is published, but no instance follows it", table.name);
                self.warnings.push(FeedError::setup(message).with_sql(drop));
            }
        }

        let is_new = |it: &&&TableInfo| {
            it.can_be_published() && !published.iter().any(|p| p.oid == it.root.oid)
        };
        let new: Vec<_> = followed.values().filter(is_new).collect();
        // Where the role may, it publishes generated columns before any replica identity has one.
        let wants_generated = new.iter().any(|it| has_generated_identity(it))
            || (is_owned
                && followed
                    .values()
                    .any(|it| it.has_generated(Generated::Stored)));
        if wants_generated && publication.map_or(catalog.version >= 18, |it| it.omits_generated) {
            self.others
                .push(format!("ALTER PUBLICATION {name} SET {WITH_GENERATED};"));
        }
        let add =
            |it: &&&TableInfo| format!("ALTER PUBLICATION {name} ADD TABLE ONLY {};", it.root.name);
        self.others.extend(new.iter().map(add));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.urgent.is_empty() && self.others.is_empty() && self.tidying.is_empty()
    }

    /// The locks that this takes do not conflict with reads or writes of rows, even while it waits.
    /// They do with `VACUUM` and `CREATE INDEX CONCURRENTLY`, which can last for hours.
    pub(crate) async fn apply(&self, sql: &mut Connection) -> Result<(), FeedError> {
        let is_locked = |it: &FeedError| it.has_code(code::LOCK_NOT_AVAILABLE);
        match run(sql, &self.urgent, AT_ONCE).await {
            // The other statements would undo the stopgap.
            Err(error) if is_locked(&error) => {
                return run(sql, self.stopgap.as_slice(), PATIENT).await;
            }
            done => done?,
        }
        run(sql, &self.others, PATIENT).await?;
        match run(sql, &self.tidying, AT_ONCE).await {
            Err(error) if is_locked(&error) => Ok(()),
            done => done,
        }
    }
}

/// Runs `statements` as one transaction.
async fn run(
    sql: &mut Connection,
    statements: &[String],
    lock_timeout: &str,
) -> Result<(), FeedError> {
    if statements.is_empty() {
        return Ok(());
    }
    let statements = statements.join("\n");
    let limited = format!("SET LOCAL lock_timeout = '{lock_timeout}';\n{statements}");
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

fn has_generated_identity(table: &TableInfo) -> bool {
    table.leaves().any(|it| it.identity_has_generated)
}
