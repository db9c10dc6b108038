//! Which limited caches load from which, so that their limits cannot deadlock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

/// For each cache, the caches whose permits its loads have waited for. It never has a cycle.
#[derive(Default)]
pub(crate) struct Nesting(Mutex<BTreeMap<Arc<str>, BTreeSet<Arc<str>>>>);

impl Nesting {
    /// Whether a load that holds a permit of `held` may wait for one of `wanted`. It may not if the
    /// holders of those could be waiting for its own.
    pub(crate) fn may_wait(&self, held: &Arc<str>, wanted: &Arc<str>) -> bool {
        let mut waits_for = self.0.lock();
        let mut reached = BTreeSet::from([wanted]);
        let mut unvisited = vec![wanted];
        while let Some(cache) = unvisited.pop() {
            let next = waits_for.get(cache).into_iter().flatten();
            unvisited.extend(next.filter(|next| reached.insert(next)));
        }
        let safe = !reached.contains(held);
        if safe {
            waits_for
                .entry(Arc::clone(held))
                .or_default()
                .insert(Arc::clone(wanted));
        }
        safe
    }
}
