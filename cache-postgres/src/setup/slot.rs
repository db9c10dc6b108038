//! Creating and dropping the replication slot.

use std::time::Duration;

use super::catalog::Catalog;
use super::marker::Marker;
use super::name::FeedName;
use crate::error::{FeedError, code};
use crate::wire::Connection;

/// Creating a slot waits for every open transaction that has written.
const CREATION_TIMEOUT: Duration = Duration::from_secs(600);

/// Creates the slot, with a request to clear each published table as the first thing in it.
///
/// The clear must come after the slot's start, or a change in between would be missed. It must
/// also survive a crash right after the slot's creation. So the markers go into a temporary slot,
/// and the lasting one is a copy of that.
///
/// A commit from before the slot's start may become visible only after that clear, as when it waits
/// for a synchronous standby. So the markers are [`Marker::Added`], which clears again later.
pub(crate) async fn create_slot(
    sql: &mut Connection,
    feed: &FeedName,
    catalog: &Catalog,
) -> Result<(), FeedError> {
    // The server drops a temporary slot on any error, and when the connection ends.
    let temporary = "('cache_feed_new_' || pg_backend_pid())::name";
    let published = catalog.publication.iter().flat_map(|it| &it.tables);
    let steps = [
        format!("SELECT pg_create_logical_replication_slot({temporary}, 'pgoutput', true)"),
        published
            .map(|it| Marker::added_oid_sql(feed, it.oid))
            .collect(),
        format!(
            "SELECT pg_copy_logical_replication_slot({temporary}, {}, false)",
            feed.literal()
        ),
        format!("SELECT pg_drop_replication_slot({temporary})"),
    ];
    for step in steps {
        let result = sql.execute_within(CREATION_TIMEOUT, &step).await;
        result.map_err(explain)?;
    }
    let feed = feed.as_str();
    tracing::warn!(
        feed,
        "the change feed has a new slot, so what it covers is cleared"
    );
    Ok(())
}

fn explain(error: FeedError) -> FeedError {
    if !error.has_code(code::CONFIGURATION_LIMIT_EXCEEDED) {
        return error.context("the feed cannot create its slot");
    }
    error
        .context("creating the feed's slot takes two free ones, and more take a restart")
        .with_sql("ALTER SYSTEM SET max_replication_slots = 20; -- At least two more than now.")
}

pub(crate) async fn drop_slot(sql: &mut Connection, feed: &FeedName) -> Result<(), FeedError> {
    let query = format!("SELECT pg_drop_replication_slot({})", feed.literal());
    let result = sql.execute(&query).await;
    result.map_err(|error| error.context("the feed cannot drop its unusable slot"))
}
