//! The failovers and restarts that did not void the stamps.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use cache_core::store::{Position, StoreTime, Stored};
use parking_lot::RwLock;

use crate::connection::hash_slot;
use crate::format::{from_micros, parse_position, write_position};

#[derive(Default)]
pub(crate) struct Losses {
    /// `None` until the first heartbeat.
    known: RwLock<Option<Vec<Loss>>>,
    /// Lets a read skip the lock.
    has_any: AtomicBool,
}

/// It is stored as `TIME,SLOTS,KEPT` and a space, such as `1700000000000000,0-5460+7000-7001,EPOCH/COUNT `.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Loss {
    pub(super) noticed: StoreTime,
    /// `None`, stored as `*`, for the primary with the control hash, on which all entries depend.
    pub(super) slots: Option<Vec<RangeInclusive<u16>>>,
    /// The latest write that surely remains, if the later ones are to be replayed.
    pub(super) kept: Option<Position>,
}

impl Losses {
    /// Takes the list, and gives the latest kept write of each loss that is new to an instance which
    /// was there before it.
    pub(crate) fn update(&self, losses: Vec<Loss>) -> Vec<Option<Position>> {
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
    pub(crate) fn parse_list(text: &str) -> Vec<Self> {
        text.split_whitespace().filter_map(Self::parse).collect()
    }

    pub(super) fn write_list<'a>(losses: impl IntoIterator<Item = &'a Self>) -> String {
        losses.into_iter().map(Self::write).collect()
    }

    fn write(&self) -> String {
        let range = |it: &RangeInclusive<u16>| format!("{}-{}", it.start(), it.end());
        let ranges = |all: &Vec<_>| all.iter().map(range).collect::<Vec<_>>().join("+");
        let slots = self.slots.as_ref().map_or("*".into(), ranges);
        let kept = self.kept.map(write_position).unwrap_or_default();
        format!("{},{slots},{kept} ", self.noticed.as_nanos() / 1000)
    }

    fn parse(text: &str) -> Option<Self> {
        let (time, rest) = text.split_once(',')?;
        let (slots, kept) = rest.split_once(',')?;
        let range = |text: &str| {
            let (first, last) = text.split_once('-')?;
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        Some(Self {
            noticed: from_micros(time.parse().ok()?),
            slots: slots.split('+').map(range).collect(),
            kept: parse_position(kept),
        })
    }
}
