//! A layout, with the connections that it calls for.

use std::fmt::Write;
use std::sync::Arc;

use cache_core::store::StoreError;

use super::context::Context;
use super::layout::Layout;
use super::link::Link;
use super::primary::Primary;
use super::subscription::Subscription;
use crate::connection::hash_slot;
use crate::error::{Result, unavailable};
use crate::location::Address;
use crate::tasks::Tasks;

pub(super) struct Routes {
    pub(super) layout: Layout,
    /// Each primary once, with the Cluster's name for it.
    primaries: Vec<(String, Arc<Primary>)>,
    /// For each shard of the layout, its index in `primaries`.
    owners: Vec<usize>,
    pub(super) subscription: Arc<Subscription>,
}

impl Routes {
    /// Takes over the connections of `before` that still serve, and retires the others.
    pub(super) fn new(
        layout: Layout,
        before: Option<&Self>,
        context: &Arc<Context>,
        tasks: &Tasks,
    ) -> Result<Self> {
        let control = layout.find(hash_slot(&context.names.control()));
        let control = &layout.shards[control.ok_or_else(unserved)?].address;
        let subscription = before
            .map(|before| before.subscription.clone())
            .filter(|subscription| subscription.address == *control)
            .unwrap_or_else(|| Subscription::start(control.clone(), context, tasks));

        let mut primaries: Vec<(String, Arc<Primary>)> = Vec::new();
        let mut joined = false;
        let owners = layout.shards.iter().map(|shard| {
            let mut known = primaries.iter();
            let index = known.position(|(_, primary)| primary.address == shard.address);
            index.unwrap_or_else(|| {
                let kept = before.and_then(|before| before.at(&shard.address)).cloned();
                joined |= kept.is_none();
                let start = || Primary::start(shard.address.clone(), context, tasks);
                primaries.push((shard.node.clone(), kept.unwrap_or_else(start)));
                primaries.len() - 1
            })
        });
        let routes = Self {
            owners: owners.collect(),
            primaries,
            layout,
            subscription,
        };

        for primary in before.into_iter().flat_map(Self::primaries) {
            if routes.at(&primary.address).is_none() {
                let last_write = primary.retire();
                // One that leaves with no successor has handed its keys over, writes and all.
                context.lose_write(last_write.filter(|_| joined));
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

    pub(super) fn owner(&self, slot: u16) -> Result<&Arc<Primary>> {
        let shard = self.layout.find(slot).ok_or_else(unserved)?;
        Ok(&self.primaries[self.owners[shard]].1)
    }

    /// The open links, and the primaries as `primaries.lua` takes them.
    pub(super) fn survey(&self) -> (Vec<Arc<Link>>, String) {
        let (mut links, mut text) = (Vec::new(), String::new());
        for (node, primary) in &self.primaries {
            let _ = write!(text, " {node}=");
            if let Ok(link) = primary.link() {
                text.push_str(&link.replication_id.lock());
                links.push(link);
            }
        }
        (links, text)
    }
}

fn unserved() -> StoreError {
    unavailable("no Cluster node serves the key's slot")
}
