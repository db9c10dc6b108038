//! The primaries as an instance sees them just before a heartbeat, which compares that with Redis's
//! record to notice a restart or a failover.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use cache_core::store::{Position, StoreTime};
use futures_util::future::join_all;

use super::clock::ServerClock;
use super::context::Context;
use super::failover::{News, Observed, ObservedPrimary};
use super::identity::Identity;
use super::primary_connection::PrimaryConnection;
use super::routing_table::{RoutingTable, Shard};
use crate::format::{millis, parse_position, write_position};
use crate::tasks::TaskGroup;

/// How often an instance at most updates a shard's progress key, and how long that lasts.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
const PROGRESS_TTL: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub(crate) struct View {
    routes: Arc<RoutingTable>,
    /// For each shard of `routes`; `None` if it has no connection.
    reached: Vec<Option<Reached>>,
}

struct Reached {
    connection: Arc<PrimaryConnection>,
    identity: Identity,
    /// When this instance last wrote to a primary that this one has replaced.
    lost_write: Option<Instant>,
    /// What its progress key says. It is read on a new connection only.
    kept: Option<Position>,
}

impl View {
    pub(super) async fn of(routes: Arc<RoutingTable>, context: &Context) -> Self {
        let reached = routes
            .shards
            .iter()
            .map(|shard| Reached::of(shard, context));
        Self {
            reached: join_all(reached).await,
            routes,
        }
    }

    /// `time` is the instance's estimate of Redis's clock.
    pub(crate) fn observe(&self, context: &Context, time: StoreTime) -> Observed {
        let primary = |(shard, reached): (&Shard, &Option<Reached>)| {
            let primary = ObservedPrimary {
                slots: shard.slots.clone(),
                has_control: shard.has_control,
                ..reached.as_ref().map(Reached::observe).unwrap_or_default()
            };
            (shard.node_id.clone(), primary)
        };
        let shards = self.routes.shards.iter().zip(&self.reached);
        Observed {
            primaries: shards.map(primary).collect(),
            seen: context.progress.seen(),
            time,
            replays: context.replays,
        }
    }

    /// How far behind Redis's clock the time may be that a script is given.
    pub(crate) fn clock_error(&self) -> Duration {
        let clocks = self
            .each()
            .filter_map(|(_, it)| it.connection.given_time.as_ref());
        clocks.map(ServerClock::error).max().unwrap_or_default()
    }

    /// Call this after the heartbeat has succeeded. It lets all requests use the connections.
    pub(crate) fn mark_verified(&self) {
        for (shard, reached) in self.each() {
            shard.primary.forget_lost_write(reached.lost_write);
            *reached.connection.reported.lock() = Some(reached.identity.clone());
            reached.connection.verified.store(true, SeqCst);
        }
    }

    /// Notes on each shard that it has every write up to `position`. A replica gets the note after
    /// those writes, so after a failover the note says where a replay must begin.
    pub(crate) fn record_progress(&self, position: Position, context: &Context, tasks: &TaskGroup) {
        for (shard, Reached { connection, .. }) in self.each() {
            let mut recorded = connection.recorded_progress.lock();
            let is_due =
                recorded.is_none_or(|(it, at)| it != position && at.elapsed() >= PROGRESS_INTERVAL);
            if is_due && let Some(key) = shard.progress_key(context) {
                *recorded = Some((position, Instant::now()));
                let args = [
                    key,
                    write_position(position).into(),
                    "PX".into(),
                    millis(PROGRESS_TTL).to_string().into(),
                ];
                let connection = Arc::clone(connection);
                tasks.spawn(async move { _ = connection.inner.call("SET", &args).await });
            }
        }
    }

    fn each(&self) -> impl Iterator<Item = (&Shard, &Reached)> {
        let shards = self.routes.shards.iter().zip(&self.reached);
        shards.filter_map(|(shard, reached)| Some((shard, reached.as_ref()?)))
    }
}

impl Reached {
    fn observe(&self) -> ObservedPrimary {
        let is_reported = self.connection.reported.lock().as_ref() == Some(&self.identity);
        ObservedPrimary {
            identity: Some(self.identity.clone()),
            news: if is_reported {
                News::Reported
            } else {
                News::Unreported
            },
            is_new_connection: !self.connection.verified.load(SeqCst),
            uptime: self.connection.uptime(),
            kept: self.kept,
            lost_write_age: self.lost_write.map(|at| at.elapsed()),
            ..ObservedPrimary::default()
        }
    }

    async fn of(shard: &Shard, context: &Context) -> Option<Self> {
        let connection = shard.primary.connection().ok()?;
        let mut kept = None;
        if !connection.verified.load(SeqCst)
            && let Some(key) = shard.progress_key(context)
        {
            // A shard that does not answer must not hold up the heartbeat. It waits for a later one.
            let args = [key];
            let read =
                tokio::time::timeout(PROGRESS_INTERVAL / 2, connection.inner.call("GET", &args));
            let reply = read.await.ok()?;
            kept = reply.ok().and_then(|it| parse_position(it.text()?));
        }
        let identity = connection.identity.lock().clone();
        // Read after the connection, before which a lost write is recorded.
        let lost_write = shard.primary.lost_write();
        Some(Self {
            connection,
            identity,
            lost_write,
            kept,
        })
    }
}
