//! Which primary serves which hash slots.

use std::ops::RangeInclusive;

use crate::connection::Reply;
use crate::redis_url::Address;

/// The node id of the only primary outside a Cluster.
pub(super) const ONLY_NODE: &str = "self";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SlotMap {
    /// Sorted by their hash slots.
    pub(super) ranges: Vec<SlotRange>,
    /// Every node, replicas included, since any of them can answer `CLUSTER SLOTS`.
    pub(super) nodes: Vec<Address>,
}

/// A range of hash slots and its primary. One primary may have several ranges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SlotRange {
    pub(super) slots: RangeInclusive<u16>,
    pub(super) address: Address,
    /// The primary's node id.
    pub(super) node_id: String,
}

impl SlotMap {
    /// The map of a standalone server or a Sentinel service: one primary has every hash slot.
    pub(super) fn single(address: Address) -> Self {
        let range = SlotRange {
            slots: 0..=u16::MAX,
            address,
            node_id: ONLY_NODE.to_owned(),
        };
        Self {
            ranges: vec![range],
            nodes: Vec::new(),
        }
    }

    /// Parses the reply of the node at `source` to `CLUSTER SLOTS`.
    pub(super) fn parse(reply: &Reply, source: &Address) -> Option<Self> {
        let node = |reply: &Reply| {
            let [host, port, id, ..] = reply.items()? else {
                return None;
            };
            let address = source.peer(host.text().unwrap_or_default(), port.number()?);
            // The control hash separates the ids by punctuation.
            let id = id.text()?.chars().filter(char::is_ascii_alphanumeric);
            Some((address, id.collect()))
        };
        let (mut ranges, mut nodes) = (Vec::new(), Vec::new());
        for range in reply.items()? {
            let [first, last, servers @ ..] = range.items()? else {
                return None;
            };
            for (address, _) in servers.iter().filter_map(node) {
                if !nodes.contains(&address) {
                    nodes.push(address);
                }
            }
            let (address, node_id) = node(servers.first()?)?;
            ranges.push(SlotRange {
                slots: first.number()?..=last.number()?,
                address,
                node_id,
            });
        }
        ranges.sort_by_key(|range| *range.slots.start());
        Some(Self { ranges, nodes })
    }

    /// The index of the range that holds `hash_slot`.
    pub(super) fn find(&self, hash_slot: u16) -> Option<usize> {
        let index = self
            .ranges
            .partition_point(|it| *it.slots.end() < hash_slot);
        let range = self.ranges.get(index)?;
        range.slots.contains(&hash_slot).then_some(index)
    }
}
