//! The primaries as an instance sees them just before a heartbeat, which compares that with Redis's
//! record to notice a restart or a failover.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use cache_core::store::Position;
use futures_util::future::join_all;

use super::clock::ServerClock;
use super::context::Context;
use super::identity::Identity;
use super::primary_connection::PrimaryConnection;
use super::routing_table::{RoutingTable, Shard};
use crate::format::{hex, millis};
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
    /// What its progress key says, as "epoch/count". It is read on a new connection only.
    kept: String,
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

    /// What `parse_view` in `servers.lua` takes. Each primary has its node id, replication id, run id,
    /// flags, uptime in seconds, slots, progress, and the age of a lost write in microseconds.
    pub(crate) fn as_argument(&self) -> String {
        let mut text = String::new();
        for (shard, reached) in self.routes.shards.iter().zip(&self.reached) {
            let (node, slots) = (&shard.node_id, shard.slots_as_text());
            let control = if shard.has_control { "c" } else { "" };
            let Some(Reached {
                connection,
                identity,
                lost_write,
                kept,
            }) = reached
            else {
                _ = write!(text, " {node},,,{control},,{slots},,");
                continue;
            };
            let flags = [
                ('u', connection.reported.lock().as_ref() != Some(identity)),
                ('n', !connection.verified.load(SeqCst)),
                ('f', identity.was_never_promoted),
            ];
            let flags: String = flags.iter().filter(|it| it.1).map(|it| it.0).collect();
            let (id, run) = (
                &identity.replication_id,
                identity.run_id.as_deref().unwrap_or(""),
            );
            let uptime = connection
                .uptime()
                .map(|it| it.as_secs().to_string())
                .unwrap_or_default();
            let age = lost_write
                .map(|at| at.elapsed().as_micros().to_string())
                .unwrap_or_default();
            _ = write!(
                text,
                " {node},{id},{run},{control}{flags},{uptime},{slots},{kept},{age}"
            );
        }
        text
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
                let value = format!("{}/{}", hex(position.epoch), position.count);
                let args = [
                    key,
                    value.into(),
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
    async fn of(shard: &Shard, context: &Context) -> Option<Self> {
        let connection = shard.primary.connection().ok()?;
        let mut kept = String::new();
        if !connection.verified.load(SeqCst)
            && let Some(key) = shard.progress_key(context)
        {
            // A shard that does not answer must not hold up the heartbeat. It waits for a later one.
            let args = [key];
            let read =
                tokio::time::timeout(PROGRESS_INTERVAL / 2, connection.inner.call("GET", &args));
            let reply = read.await.ok()?;
            kept.extend(reply.iter().filter_map(|it| it.text()));
            kept.retain(|it| it.is_ascii_hexdigit() || it == '/');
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
