//! Requests for a clear, which the feed writes into the log itself.
//!
//! Whoever reads the slot later finds them, so the clear is made even if their writer dies at once.

use crate::error::FeedError;
use crate::wire::{Connection, escape_literal};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Marker {
    /// The slot is new, so the log lacks the changes before it.
    NewSlot,
    /// The leader with this server process has confirmed evicts that a shard of the store has yet
    /// to get. They are only in its memory, so any other leader must clear.
    Undelivered(i32),
}

impl Marker {
    /// `None` for the message of another program, or for another slot.
    pub(crate) fn parse(slot: &str, prefix: &[u8], content: &[u8]) -> Option<Self> {
        if prefix != slot.as_bytes() {
            return None;
        }
        match str::from_utf8(content).ok()? {
            "new" => Some(Self::NewSlot),
            text => text
                .strip_prefix("undelivered ")?
                .parse()
                .ok()
                .map(Self::Undelivered),
        }
    }

    pub(crate) async fn write(self, sql: &mut Connection, slot: &str) -> Result<(), FeedError> {
        let content = match self {
            Self::NewSlot => "new".to_owned(),
            Self::Undelivered(leader) => format!("undelivered {leader}"),
        };
        let prefix = escape_literal(slot);
        let query = format!("SELECT pg_logical_emit_message(true, {prefix}, '{content}')");
        sql.execute(&query).await
    }
}
