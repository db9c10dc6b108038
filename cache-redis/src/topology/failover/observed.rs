//! What an instance knows of the primaries just before it reads the record.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use cache_core::store::{Position, StoreTime};

use super::progress::Seen;
use crate::topology::identity::Identity;
use crate::topology::slot_map::ONLY_NODE;

#[derive(Default)]
pub(crate) struct Observed {
    /// By node id.
    pub(crate) primaries: BTreeMap<String, ObservedPrimary>,
    /// `None` before the instance's first heartbeat.
    pub(crate) seen: Option<Seen>,
    /// The time on the clock of the server that answered the last heartbeat.
    pub(crate) time: StoreTime,
    /// Whether `after_failover` is `replay`.
    pub(crate) replays: bool,
}

#[derive(Default)]
pub(crate) struct ObservedPrimary {
    pub(crate) slots: Vec<RangeInclusive<u16>>,
    pub(crate) has_control: bool,
    /// `None` if the instance has no connection to it.
    pub(crate) identity: Option<Identity>,
    pub(crate) news: News,
    /// Whether no heartbeat has verified the connection yet.
    pub(crate) is_new_connection: bool,
    pub(crate) uptime: Option<Duration>,
    /// What its progress key says: the latest write that it surely has.
    pub(crate) kept: Option<Position>,
    /// How long ago the instance last wrote to a primary that this one has replaced.
    pub(crate) lost_write_age: Option<Duration>,
}

/// How recent a primary's identity is, which says whether to believe it over the record.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum News {
    /// An earlier heartbeat has reported it, so the record may be newer.
    #[default]
    Reported,
    /// The same, but the server gave the same replication id when the record was read.
    Confirmed,
    /// No heartbeat of this instance has reported it yet.
    Unreported,
}

impl Observed {
    pub(crate) fn has_lost_write(&self) -> bool {
        (self.primaries.values()).any(|it| it.lost_write_age.is_some())
    }

    /// Takes what the server that ran the script said of itself, which is newer than what the
    /// connection knows. In a Cluster it is not known which node that was.
    pub(crate) fn update_only_node(&mut self, mut identity: Identity) {
        let Some(primary) = self.primaries.get_mut(ONLY_NODE) else {
            return;
        };
        let known = primary.identity.as_ref().map(|it| &it.id);
        if known.is_none_or(|it| it.replication != identity.id.replication) {
            identity.id.run = identity.id.run.or_else(|| known?.run.clone());
            (primary.identity, primary.news) = (Some(identity), News::Unreported);
        } else if primary.news == News::Reported {
            primary.news = News::Confirmed;
        }
    }
}
