//! Checks that what a stored entry was made from is still in the store, and still valid.
//!
//! The entry records which fill of each key it read. Any write to a key removes or marks that fill,
//! whichever release makes it, so a writer needs to know nothing of the entries that depend on it.

use std::sync::Arc;

use futures_util::future::{try_join, try_join_all};

use super::budget::Budget;
use super::cache::{L2Cache, Unavailable};
use super::span_outcome::SpanOutcome;
use super::stamps::StampSnapshot;
use crate::entry::{Dependencies, DependencyList, Envelope, FillId, Stamps, VoidFlag};
use crate::runtime::MonoTime;
use crate::store::{Group, Key, StampValue, Stored};

/// The entries in the store that a value depends on, in the order of its list.
struct Inputs(Vec<Option<Stored>>);

impl L2Cache<'_> {
    /// Starts to watch what `list` names. It comes before the store is asked about any of it.
    pub(super) fn watch_dependencies(
        &self,
        key: &Key,
        list: DependencyList,
    ) -> Result<Arc<Dependencies>, Unavailable> {
        let void = VoidFlag::default();
        self.dependents.watch(list.targets(), &void);
        if self.level.backlog.queue.covers(list.targets()) {
            return Err(Unavailable);
        }
        self.level.require_lease_for(&list, key.cache());
        Ok(Arc::new(Dependencies::new(list, void, 1)))
    }

    /// The time up to which the entries of `list` are known to be valid, or `None` if one is not. Their
    /// slots and stamps share one round trip.
    pub(super) async fn check_dependencies(
        &self,
        list: &DependencyList,
        is_strict: bool,
        floor: MonoTime,
        budget: &Budget,
    ) -> Result<Option<MonoTime>, Unavailable> {
        let stamps = self.stamps.watch(list.groups());
        let reads = list.entries.iter().map(|(key, _)| self.session().read(key));
        let inputs = self.call("read", budget, async {
            try_join_all(reads).await.map(Inputs)
        });
        let (inputs, snapshot) = try_join(inputs, self.snapshot(&stamps, floor, budget)).await?;

        let in_force = values_by_group(&stamps, &snapshot);
        let is_valid = |((key, fill), stored): (&(Key, Option<FillId>), &Option<Stored>)| {
            let stored = stored.as_ref().filter(|it| it.purged_at.is_none());
            stored.is_some_and(|it| self.is_valid_fill(key, *fill, it, is_strict, &in_force))
        };
        let are_valid = list.entries.iter().zip(&inputs.0).all(is_valid);
        Ok(are_valid.then_some(snapshot.as_of))
    }

    fn is_valid_fill(
        &self,
        key: &Key,
        fill: Option<FillId>,
        stored: &Stored,
        is_strict: bool,
        in_force: &foldhash::HashMap<&Group, StampValue>,
    ) -> bool {
        let namespace = &self.level.client.namespace;
        let Ok(envelope) = Envelope::decode(stored.bytes.clone(), namespace, key) else {
            return false;
        };
        let cache = (Group::Cache(key.cache().into()), envelope.cache_stamp);
        let tags = envelope.tags.iter();
        let tags = tags.map(|(name, recorded)| (Group::Tag(Arc::clone(name)), *recorded));
        let mut stamps = tags.chain([cache]);
        Envelope::fill_id(&stored.bytes) == fill
            && !envelope.may_lack_a_lost_write(stored, is_strict)
            && stamps.all(|(group, then)| in_force.get(&group).map(|&it| it.into()) == Some(then))
    }
}

impl SpanOutcome for Inputs {}

fn values_by_group<'a>(
    stamps: &'a Stamps,
    snapshot: &StampSnapshot,
) -> foldhash::HashMap<&'a Group, StampValue> {
    let groups = stamps.iter().map(|it| it.group());
    groups.zip(snapshot.values.iter().copied()).collect()
}
