//! With `row_version`, what the witness finds in L2 never goes back.
//!
//! L2 remembers a version for the life of its entry. A fault can lose it, and so does a negative
//! entry, which has no version.

use std::collections::BTreeMap;

use super::scene::Scene;
use super::{Promise, Rule, Verdict};
use crate::history::{Cache, Cell, Event, Instance, Outcome, Version};

#[derive(Debug, Default)]
pub(super) struct Order {
    newest: BTreeMap<Cell, Version>,
}

impl Rule for Order {
    fn see(&mut self, event: Event, scene: &Scene, verdict: &mut Verdict) {
        let Event::Ended(call, Outcome::Saw(value)) = event else {
            return;
        };
        let (cell, seen) = (value.cell, value.version);
        if call.instance != Instance::WITNESS
            || cell.cache != Cache::Items
            || !scene.setup.options.row_versions
        {
            return;
        }
        let newest = self.newest.insert(cell, seen).unwrap_or_default();
        let since = scene.committed_at(newest);
        if scene.now < since + scene.setup.shortest_life()
            && scene.weather.is_calm_everywhere(since)
            && scene
                .row(cell.row())
                .last_deleted
                .is_none_or(|it| it < newest)
        {
            verdict.require(Promise::RowOrder, seen >= newest, || {
                format!("{seen:?} of {cell:?} has replaced {newest:?}")
            });
        }
    }
}
