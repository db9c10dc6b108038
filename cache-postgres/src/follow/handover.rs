//! Tells a shard that is dead from one that only the leader is cut off from.
//!
//! A leader that owes evicts to a shard looks for a *probe*, a key of no cache, that it cannot evict
//! either, and signals its number. Each standby tries that key. One that succeeds can read old entries
//! there, so it counts as behind and signals an *offer*, for which the leader gives up the slot.
//! The leader goes on to other probes in turn, since it may lack several shards.

use std::time::{Duration, Instant};

use cache_core::{CacheManager, Delivery};

use crate::error::FeedError;
use crate::setup::{Signals, Slot, Status};
use crate::wire::Connection;

const PROBE_CACHE: &str = "cache_feed_probe";

/// The probes have the numbers from 1 to this, which is enough to have some on every shard.
const PROBES: u32 = 4096;
const OFFER: u32 = PROBES + 1;

/// The leader reads no change while it looks for a probe.
const TRIES_PER_LOOK: u32 = 32;

/// How long the leader waits for an offer, and how long an offer must stand: when a dead shard
/// returns, a standby may well reconnect before the leader does.
const PATIENCE: Duration = Duration::from_secs(3);

/// It belongs to one connection.
#[derive(Default)]
pub(super) struct Handover {
    role: Role,
    signals: Signals,
    /// The probe that another instance signalled at the last look.
    asked: Option<u32>,
    /// Whether another instance signalled an offer then.
    is_offered: bool,
    last_tried: u32,
}

#[derive(Clone, Copy, Default)]
enum Role {
    #[default]
    Idle,
    Asking {
        probe: u32,
        since: Instant,
        offered_since: Option<Instant>,
    },
    Answered {
        probe: u32,
        reaches: bool,
    },
}

impl Handover {
    pub(super) fn observe(&mut self, status: &Status) {
        self.asked = status.signals.range(..OFFER).next().copied();
        self.is_offered = status.signals.contains(&OFFER);
    }

    /// Whether this instance reaches a shard that the leader's evicts do not.
    pub(super) fn is_offering(&self) -> bool {
        matches!(self.role, Role::Answered { reaches: true, .. })
    }

    /// For a leader that owes evicts to a shard. Says whether it should give way to a standby.
    pub(super) async fn ask(
        &mut self,
        sql: &mut Connection,
        caches: &CacheManager,
        slot: &Slot,
    ) -> Result<bool, FeedError> {
        if let Role::Asking {
            probe,
            since,
            offered_since,
        } = &mut self.role
        {
            if !self.is_offered {
                *offered_since = None;
                if since.elapsed() < PATIENCE {
                    return Ok(false);
                }
            } else if !reaches(caches, *probe).await {
                return Ok(offered_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE);
            }
        }
        for _ in 0..TRIES_PER_LOOK {
            let probe = self.last_tried % PROBES + 1;
            self.last_tried = probe;
            if !reaches(caches, probe).await {
                self.role = Role::Asking {
                    probe,
                    since: Instant::now(),
                    offered_since: None,
                };
                self.signals.set(sql, Some((slot, probe))).await?;
                return Ok(false);
            }
        }
        self.withdraw(sql).await.map(|()| false)
    }

    /// For a standby. It tries each of the leader's probes once.
    pub(super) async fn answer(
        &mut self,
        sql: &mut Connection,
        caches: &CacheManager,
        slot: Option<&Slot>,
    ) -> Result<(), FeedError> {
        let Some((slot, asked)) = slot.zip(self.asked) else {
            return self.withdraw(sql).await;
        };
        if matches!(self.role, Role::Answered { probe, .. } if probe == asked) {
            return Ok(());
        }
        let reaches = reaches(caches, asked).await;
        self.role = Role::Answered {
            probe: asked,
            reaches,
        };
        self.signals
            .set(sql, reaches.then_some((slot, OFFER)))
            .await
    }

    pub(super) async fn withdraw(&mut self, sql: &mut Connection) -> Result<(), FeedError> {
        self.role = Role::Idle;
        self.signals.set(sql, None).await
    }
}

async fn reaches(caches: &CacheManager, probe: u32) -> bool {
    let evict = caches.invalidate().key(PROBE_CACHE, &probe);
    caches.apply_invalidations(evict.into_invalidations()).await == Delivery::Applied
}
