//! What the control hash says of the primaries and their losses, and how that is written there.

use std::collections::BTreeMap;

use cache_core::store::{Position, StoreTime};

use super::losses::Loss;
use crate::format::{from_hex, from_micros};
use crate::topology::identity::{ServerId, info_field};

#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) position: Position,
    /// When the epoch began.
    pub(crate) born: StoreTime,
    pub(super) roster: Roster,
    /// When the roster last changed.
    pub(super) changed: StoreTime,
    /// The losses since the stamps were last voided, oldest first.
    pub(crate) losses: Vec<Loss>,
}

/// The primaries on record.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Roster {
    /// By node id. They are stored as `NODE=REPLICATION/RUN ..`.
    pub(super) primaries: BTreeMap<String, ServerId>,
    /// The servers that they have lately replaced, newest first. They are stored as `REPLICATION/RUN ..`.
    pub(super) retired: Vec<ServerId>,
}

impl Record {
    /// From the `name:value` lines of `heartbeat.lua`. `None` if the namespace has no epoch.
    pub(crate) fn parse(text: &str, count: u64, born: StoreTime) -> Option<Self> {
        let field = |name| info_field(text, name).unwrap_or_default();
        // Version 1 of the hash has the run ids in `servers`, if that was written for these primaries.
        let primaries = match (field("primaries"), field("servers_for")) {
            (primaries, servers_for) if primaries == servers_for => field("servers"),
            (primaries, _) => primaries,
        };
        let primaries = primaries.split(' ').filter_map(|it| it.split_once('='));
        let retired = field("retired").split_whitespace();
        Some(Self {
            position: Position::new(from_hex(field("epoch"))?, count),
            born,
            roster: Roster {
                primaries: primaries
                    .map(|(node, id)| (node.into(), parse_id(id)))
                    .collect(),
                retired: retired.map(parse_id).collect(),
            },
            changed: from_micros(field("changed").parse().unwrap_or(0)),
            losses: Loss::parse_list(field("losses")),
        })
    }
}

impl Roster {
    /// The fields `primaries` and `retired`.
    pub(super) fn to_fields(&self) -> [String; 2] {
        let primaries = self.primaries.iter();
        let primaries: Vec<_> = primaries
            .map(|(node, id)| format!("{node}={}", write_id(id)))
            .collect();
        let retired = self.retired.iter().map(|id| write_id(id) + " ");
        [primaries.join(" "), retired.collect()]
    }
}

fn parse_id(text: &str) -> ServerId {
    let (replication, run) = text.split_once('/').unwrap_or((text, ""));
    ServerId {
        replication: replication.into(),
        run: (!run.is_empty()).then(|| run.into()),
    }
}

fn write_id(id: &ServerId) -> String {
    format!("{}/{}", id.replication, id.run.as_deref().unwrap_or(""))
}
