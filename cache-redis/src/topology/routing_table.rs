//! A slot map, with the connections to its primaries and the subscription.

use std::fmt::Write;
use std::sync::Arc;

use cache_core::store::StoreError;

use super::context::Context;
use super::identity::Identity;
use super::primary::Primary;
use super::primary_connection::PrimaryConnection;
use super::slot_map::SlotMap;
use super::subscription::Subscription;
use crate::connection::hash_slot;
use crate::error::{Result, unavailable};
use crate::redis_url::Address;
use crate::tasks::TaskGroup;

pub(super) struct RoutingTable {
    pub(super) slot_map: SlotMap,
    /// Each primary once, with its node id.
    primaries: Vec<(String, Arc<Primary>)>,
    /// For each range of the slot map, the index of its owner in `primaries`.
    owners: Vec<usize>,
    pub(super) subscription: Arc<Subscription>,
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
        let subscription = before
            .map(|before| before.subscription.clone())
            .filter(|subscription| subscription.address == *control)
            .unwrap_or_else(|| Subscription::start(control.clone(), context, tasks));

        let mut primaries: Vec<(String, Arc<Primary>)> = Vec::new();
        let mut joined = false;
        let owners = slot_map.ranges.iter().map(|range| {
            let mut known = primaries.iter();
            let index = known.position(|(_, primary)| primary.address == range.address);
            index.unwrap_or_else(|| {
                let kept = before.and_then(|before| before.at(&range.address)).cloned();
                joined |= kept.is_none();
                let start = || Primary::start(range.address.clone(), context, tasks);
                primaries.push((range.node_id.clone(), kept.unwrap_or_else(start)));
                primaries.len() - 1
            })
        });
        let routes = Self {
            owners: owners.collect(),
            primaries,
            slot_map,
            subscription,
        };

        for primary in before.into_iter().flat_map(Self::primaries) {
            if routes.at(&primary.address).is_none() {
                let last_write = primary.retire();
                // If no primary joined, this is resharding and not a failover: the one that left
                // has migrated its keys, so no write was lost.
                context.record_lost_write(last_write.filter(|_| joined));
            }
        }
        Ok(routes)
    }

    pub(super) fn primaries(&self) -> impl Iterator<Item = &Arc<Primary>> {
        self.primaries.iter().map(|(_, primary)| primary)
    }

    pub(super) fn at(&self, address: &Address) -> Option<&Arc<Primary>> {
        self.primaries().find(|primary| primary.address == *address)
    }

    pub(super) fn owner(&self, hash_slot: u16) -> Result<&Arc<Primary>> {
        let range = self.slot_map.find(hash_slot).ok_or_else(slot_not_served)?;
        Ok(&self.primaries[self.owners[range]].1)
    }

    /// The open connections, the list that `primaries.lua` takes, and the one for `servers.lua`.
    pub(super) fn snapshot(&self) -> (Vec<Arc<PrimaryConnection>>, String, String) {
        let (mut connections, mut primaries, mut runs) = (Vec::new(), String::new(), String::new());
        for (node, primary) in &self.primaries {
            let _ = write!(primaries, " {node}=");
            if let Ok(connection) = primary.connection() {
                let Identity {
                    replication_id,
                    run_id,
                } = connection.identity.lock().clone();
                primaries.push_str(&replication_id);
                if let Some(run_id) = run_id {
                    let _ = write!(runs, " {node}={replication_id}/{run_id}");
                }
                connections.push(connection);
            }
        }
        (connections, primaries, runs)
    }
}

fn slot_not_served() -> StoreError {
    unavailable("no Cluster node serves the key's slot")
}
