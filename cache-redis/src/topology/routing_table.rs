//! A slot map, with the connections to its primaries and the subscription.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use cache_core::store::StoreError;

use super::context::Context;
use super::primary::Primary;
use super::slot_map::SlotMap;
use super::subscription::Subscription;
use crate::connection::hash_slot;
use crate::error::{Result, unavailable};
use crate::redis_url::Address;
use crate::tasks::TaskGroup;

/// Enough to find a key in any one hash slot.
const PROGRESS_KEYS: u32 = 1 << 18;

pub(super) struct RoutingTable {
    pub(super) slot_map: SlotMap,
    pub(super) shards: Vec<Shard>,
    /// For each range of the slot map, the index of its owner in `shards`.
    owners: Vec<usize>,
    /// `None` in a read-only session.
    pub(super) subscription: Option<Arc<Subscription>>,
}

/// A primary, and what it serves.
pub(super) struct Shard {
    pub(super) node_id: String,
    pub(super) primary: Arc<Primary>,
    pub(super) has_control: bool,
    pub(super) slots: Vec<RangeInclusive<u16>>,
    progress_key: OnceLock<Option<Bytes>>,
}

impl RoutingTable {
    /// Reuses the connections of `before` that are still needed, and closes the others.
    pub(super) fn new(
        slot_map: SlotMap,
        before: Option<&Self>,
        context: &Arc<Context>,
        tasks: &TaskGroup,
    ) -> Result<Self> {
        let control = slot_map.find(hash_slot(&context.keyspace.control()));
        let control = &slot_map.ranges[control.ok_or_else(slot_not_served)?].address;
        let (mut shards, mut owners, mut joined) = (Vec::<Shard>::new(), Vec::new(), false);
        for range in &slot_map.ranges {
            let known = shards
                .iter()
                .position(|it| it.primary.address == range.address);
            let index = known.unwrap_or_else(|| {
                let kept = before.and_then(|before| before.at(&range.address)).cloned();
                joined |= kept.is_none();
                shards.push(Shard {
                    node_id: range.node_id.clone(),
                    primary: kept
                        .unwrap_or_else(|| Primary::start(range.address.clone(), context, tasks)),
                    has_control: range.address == *control,
                    slots: Vec::new(),
                    progress_key: OnceLock::new(),
                });
                shards.len() - 1
            });
            shards[index].slots.push(range.slots.clone());
            owners.push(index);
        }
        let primary = shards
            .iter()
            .find(|it| it.has_control)
            .ok_or_else(slot_not_served)?;
        let subscription = before
            .and_then(|before| before.subscription.clone())
            .filter(|subscription| subscription.address == *control)
            .or_else(|| {
                (!context.is_read_only)
                    .then(|| Subscription::start(&primary.primary, context, tasks))
            });
        let routes = Self {
            slot_map,
            shards,
            owners,
            subscription,
        };

        for former in before.into_iter().flat_map(|it| &it.shards) {
            if routes.at(&former.primary.address).is_none() {
                let last_write = former.primary.retire();
                // If no primary joined, this is resharding and not a failover: the one that left
                // has migrated its keys, so no write was lost.
                let successors = former
                    .slots
                    .iter()
                    .filter_map(|it| routes.owner(*it.start()).ok());
                successors
                    .filter(|_| joined)
                    .for_each(|it| it.record_lost_write(last_write));
            }
        }
        Ok(routes)
    }

    pub(super) fn primaries(&self) -> impl Iterator<Item = &Arc<Primary>> {
        self.shards.iter().map(|it| &it.primary)
    }

    pub(super) fn at(&self, address: &Address) -> Option<&Arc<Primary>> {
        self.primaries().find(|primary| primary.address == *address)
    }

    pub(super) fn owner(&self, hash_slot: u16) -> Result<&Arc<Primary>> {
        let range = self.slot_map.find(hash_slot).ok_or_else(slot_not_served)?;
        Ok(&self.shards[self.owners[range]].primary)
    }
}

impl Shard {
    /// The key on this shard that says up to which write it is complete. Only a replay needs one, and
    /// the control hash has its own count.
    pub(super) fn progress_key(&self, context: &Context) -> Option<Bytes> {
        let is_here = |key: &Bytes| self.slots.iter().any(|it| it.contains(&hash_slot(key)));
        let find = || {
            (0..PROGRESS_KEYS)
                .map(|it| context.keyspace.progress(it))
                .find(is_here)
        };
        (context.replays && !self.has_control)
            .then(|| self.progress_key.get_or_init(find).clone())?
    }
}

fn slot_not_served() -> StoreError {
    unavailable("no Cluster node serves the key's slot")
}
