//! Requests for a clear, which the feed writes into the log itself.
//!
//! A marker is committed together with, or before, the step that calls for the clear. So the clear
//! is made even if the instance that took the step dies at once.

use super::name::FeedName;
use crate::wire::escape_literal;
use crate::wire::pgoutput::Oid;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Marker {
    /// This table's partitions have changed, and the log lacks the rows that came or went.
    Clear(Oid),
    /// The feed has this table's changes only from here on: the table has joined the publication,
    /// or the slot is new. The transactions that were open then may have changed it unseen, so it
    /// must be cleared again once they have ended.
    Added(Oid),
}

impl Marker {
    /// `None` for another program's message.
    pub(crate) fn parse(feed: &FeedName, prefix: &[u8], content: &[u8]) -> Option<Self> {
        if prefix != feed.as_str().as_bytes() {
            return None;
        }
        match str::from_utf8(content).ok()?.split_once(' ')? {
            ("clear", table) => table.parse().ok().map(Self::Clear),
            ("added", table) => table.parse().ok().map(Self::Added),
            _ => None,
        }
    }

    pub(crate) fn table(self) -> Oid {
        let (Self::Clear(table) | Self::Added(table)) = self;
        table
    }

    /// The statement that writes [`Self::Clear`].
    pub(crate) fn clear_sql(feed: &FeedName, table: Oid) -> String {
        emit(feed, &format!("'clear {table}'"))
    }

    /// The statement that writes [`Self::Added`]. It names the table, so that a user can put it in
    /// a migration and run it on any database.
    pub(super) fn added_sql(feed: &FeedName, table: &str) -> String {
        let table = escape_literal(table);
        emit(feed, &format!("'added ' || {table}::regclass::oid"))
    }

    /// Like [`Self::added_sql`], for a table that may have been renamed or dropped by now.
    pub(super) fn added_oid_sql(feed: &FeedName, table: Oid) -> String {
        emit(feed, &format!("'added {table}'"))
    }
}

fn emit(feed: &FeedName, content: &str) -> String {
    let prefix = feed.literal();
    format!("SELECT pg_logical_emit_message(true, {prefix}, {content});")
}
