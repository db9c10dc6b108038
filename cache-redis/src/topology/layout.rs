//! Which primary serves which Cluster slots.

use std::ops::RangeInclusive;

use crate::connection::Reply;
use crate::location::Address;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    /// In the order of their slots.
    pub(super) shards: Vec<Shard>,
    /// The replicas too, since any node can tell the layout.
    pub(super) nodes: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Shard {
    pub(super) slots: RangeInclusive<u16>,
    pub(super) address: Address,
    /// The Cluster's name for the primary.
    pub(super) node: String,
}

impl Layout {
    pub(super) fn single(address: Address) -> Self {
        let shard = Shard {
            slots: 0..=u16::MAX,
            address,
            node: String::new(),
        };
        Self {
            shards: vec![shard],
            nodes: Vec::new(),
        }
    }

    /// Reads what `informant` answered to `CLUSTER SLOTS`.
    pub(super) fn parse(reply: &Reply, informant: &Address) -> Option<Self> {
        let node = |reply: &Reply| {
            let [host, port, id, ..] = reply.items()? else {
                return None;
            };
            let address = informant.peer(host.text().unwrap_or_default(), port.number()?);
            Some((address, id.text()?.to_owned()))
        };
        let (mut shards, mut nodes) = (Vec::new(), Vec::new());
        for range in reply.items()? {
            let [first, last, servers @ ..] = range.items()? else {
                return None;
            };
            for (address, _) in servers.iter().filter_map(node) {
                if !nodes.contains(&address) {
                    nodes.push(address);
                }
            }
            let (address, node) = node(servers.first()?)?;
            shards.push(Shard {
                slots: first.number()?..=last.number()?,
                address,
                node,
            });
        }
        shards.sort_by_key(|shard| *shard.slots.start());
        Some(Self { shards, nodes })
    }

    /// The index of the shard that serves `slot`.
    pub(super) fn find(&self, slot: u16) -> Option<usize> {
        let index = self.shards.partition_point(|it| *it.slots.end() < slot);
        let shard = self.shards.get(index)?;
        shard.slots.contains(&slot).then_some(index)
    }
}
