//! The failovers and restarts that did not void the stamps, as `losses.lua` lists them.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use cache_core::store::{Position, StoreTime, Stored};
use parking_lot::RwLock;

use crate::connection::hash_slot;
use crate::format::{from_hex, from_micros};

#[derive(Default)]
pub(crate) struct Losses {
    /// `None` until the first heartbeat.
    known: RwLock<Option<Vec<Loss>>>,
    /// Lets a read skip the lock.
    has_any: AtomicBool,
}

#[derive(Clone, PartialEq, Eq)]
struct Loss {
    text: String,
    noticed: StoreTime,
    /// `None` for the primary with the control hash, on which all entries depend.
    slots: Option<Vec<RangeInclusive<u16>>>,
    kept: Option<Position>,
}

impl Losses {
    /// How the list ends. The heartbeat gives the list again only if it ends otherwise.
    pub(crate) fn as_argument(&self) -> String {
        let known = self.known.read();
        let last = known.iter().flatten().last();
        last.map(|it| format!("{} ", it.text)).unwrap_or_default()
    }

    /// Takes the list, and gives the latest kept write of each loss that is new to an instance which
    /// was there before it.
    pub(crate) fn update(&self, list: &str) -> Vec<Option<Position>> {
        let losses: Vec<_> = list.split_whitespace().filter_map(Loss::parse).collect();
        let mut known = self.known.write();
        self.has_any.store(!losses.is_empty(), SeqCst);
        let is_new = |loss: &&Loss| known.as_ref().is_some_and(|it| !it.contains(loss));
        let new = losses.iter().filter(is_new).map(|it| it.kept).collect();
        *known = Some(losses);
        new
    }

    /// Tells the reader of the Redis key `key` which entries there it must not use.
    pub(crate) fn mark(&self, stored: &mut Stored, key: impl FnOnce() -> bytes::Bytes) {
        if !self.has_any.load(SeqCst) {
            return;
        }
        let slot = hash_slot(&key());
        for loss in self.known.read().iter().flatten() {
            if loss
                .slots
                .as_ref()
                .is_none_or(|it| it.iter().any(|range| range.contains(&slot)))
            {
                let before = match loss.kept {
                    Some(_) => &mut stored.replayed_before,
                    None => &mut stored.void_before,
                };
                *before = loss.noticed.max(*before);
            }
        }
    }
}

impl Loss {
    fn parse(text: &str) -> Option<Self> {
        let (time, rest) = text.split_once(',')?;
        let (slots, kept) = rest.split_once(',')?;
        let range = |text: &str| {
            let (first, last) = text.split_once('-')?;
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        let position = |(epoch, count): (&str, &str)| {
            Some(Position::new(from_hex(epoch)?, count.parse().ok()?))
        };
        Some(Self {
            text: text.to_owned(),
            noticed: from_micros(time.parse().ok()?),
            slots: slots.split('+').map(range).collect(),
            kept: kept.split_once('/').and_then(position),
        })
    }
}
