//! Tells what a lagging replica has just answered from what a cache has kept.
//!
//! The first may be old whatever the cache does. `hold_off` is to keep it from becoming the second.

use std::collections::BTreeMap;

use super::scene::Scene;
use crate::history::{Call, Event, Op, Value};

#[derive(Debug, Default)]
pub(super) struct Replica {
    /// For each open call, those that have been open along with it.
    company: BTreeMap<Call, Vec<Call>>,
}

impl Replica {
    pub(super) fn see(&mut self, event: Event, scene: &Scene) {
        if let Event::Began(call, Op::Read(..), _) = event
            && scene.setup.options.lagging_replica
        {
            self.company.retain(|open, company| {
                company.push(call);
                scene.calls.contains_key(open)
            });
            self.company
                .insert(call, scene.calls.keys().copied().collect());
        }
    }

    /// Whether `call` may have had `value` from a load of the replica, its own or one that it joined.
    pub(super) fn has_answered(&self, call: Call, value: Value) -> bool {
        let company = self.company.get(&call);
        company.is_some_and(|company| company.contains(&value.maker))
    }
}
