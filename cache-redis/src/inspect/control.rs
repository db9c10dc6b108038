//! Reads the control hash and the stamps, as `control.lua` does for the scripts.

use cache_core::store::{Position, StampValue, StoreTime};

use crate::connection::Reply;
use crate::format::{from_hex, from_micros};
use crate::topology::failover::Loss;

/// A namespace's control hash.
#[derive(Clone, Debug)]
pub struct Control {
    /// The position of the latest broadcast.
    pub position: Position,
    /// It changes when every entry of the namespace is voided.
    pub generation: u64,
    pub(crate) losses: Vec<Loss>,
}

impl Control {
    /// From the reply to HGETALL. `None` if the hash is missing or malformed.
    pub(crate) fn parse(reply: &Reply) -> Option<Self> {
        let field = |name| {
            let mut pairs = reply.items()?.chunks_exact(2);
            pairs.find(|pair| pair[0].text() == Some(name))?[1].text()
        };
        Some(Self {
            position: Position::new(from_hex(field("epoch")?)?, field("count")?.parse().ok()?),
            generation: from_hex(field("generation")?)?,
            losses: Loss::parse_list(field("losses").unwrap_or_default()),
        })
    }

    /// The stamp in `text`, unless it is of another generation, and the end of its hold-off.
    pub(crate) fn stamp(&self, text: &str) -> (Option<StampValue>, StoreTime) {
        let words: Vec<&str> = text.split(' ').collect();
        let [generation, id, revision, purged_micros, held_millis] = words[..] else {
            return (None, StoreTime::default());
        };
        let value = || {
            from_hex(generation).filter(|it| *it == self.generation)?;
            let purged_at = from_micros(purged_micros.parse().ok()?);
            Some(StampValue::new(
                from_hex(id)?,
                revision.parse().ok()?,
                purged_at,
            ))
        };
        let held_millis: u64 = held_millis.parse().unwrap_or(0);
        (value(), from_micros(held_millis.saturating_mul(1000)))
    }
}
