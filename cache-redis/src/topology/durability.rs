//! Whether a primary can keep a pending write, and the wait until its replicas have one.
//!
//! `WAIT` blocks its connection, so it has one of its own. All who wait at one time share a `WAIT`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Mutex, OnceCell, oneshot};

use super::context::Context;
use super::identity::{info, info_field};
use super::refusal::name_command;
use crate::connection::{CommandError, Connection};
use crate::error::{Result, malformed, unavailable};
use crate::redis_url::Topology;
use crate::script::MARK;

/// How long the Sentinels may take to name a replica that one of them has promoted.
const SENTINEL_NOTICE: Duration = Duration::from_secs(5);
/// Elsewhere, the former primary is told of its successor at once.
const DIRECT_NOTICE: Duration = Duration::from_secs(1);

/// One `WAIT` must end before its connection is taken for dead. All of them together last until
/// `replicas.lua` leaves a silent replica out.
const WAIT_MILLIS: &str = "500";
const MAX_WAITS: u32 = 6;

/// What a primary's latest `INFO` says.
#[derive(Clone)]
pub(crate) struct ServerFacts {
    /// Empty if it gives none.
    pub(crate) run_id: String,
    /// Whether it would evict keys without a TTL, as those of pending writes are.
    pub(crate) may_evict: bool,
    pub(crate) has_append_only_file: bool,
    has_replicas: bool,
}

impl ServerFacts {
    fn parse(info: &str) -> Self {
        let field = |name| info_field(info, name);
        Self {
            run_id: field("run_id").unwrap_or_default().to_owned(),
            // A rented service may leave out its limit, and still has one.
            may_evict: field("maxmemory") != Some("0")
                && field("maxmemory_policy").is_some_and(|it| it.starts_with("allkeys")),
            has_append_only_file: field("aof_enabled") != Some("0"),
            has_replicas: field("connected_slaves").is_some_and(|it| it != "0"),
        }
    }
}

/// It belongs to one connection to a primary, and ends with that.
pub(crate) struct Durability {
    primary: Arc<Connection>,
    context: Arc<Context>,
    facts: parking_lot::Mutex<ServerFacts>,
    has_wait_command: OnceCell<bool>,
    /// How many callers have asked to wait. Each has made its change before it is counted.
    callers: AtomicU64,
    /// Held for the whole of a wait.
    latest_wait: Mutex<LatestWait>,
}

struct LatestWait {
    connection: Option<Connection>,
    /// It has covered the changes of this many callers.
    callers: u64,
    replicas: u64,
    outcome: Result<()>,
}

impl Durability {
    pub(super) fn new(primary: &Arc<Connection>, info: &str, context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            primary: Arc::clone(primary),
            context: Arc::clone(context),
            facts: ServerFacts::parse(info).into(),
            has_wait_command: OnceCell::new(),
            callers: AtomicU64::new(0),
            latest_wait: Mutex::new(LatestWait {
                connection: None,
                callers: 0,
                replicas: 0,
                outcome: Ok(()),
            }),
        })
    }

    pub(super) fn note(&self, info: &str) {
        *self.facts.lock() = ServerFacts::parse(info);
    }

    /// Fails if the server has replicas and the ACL denies `WAIT`.
    pub(crate) async fn facts(&self) -> Result<ServerFacts> {
        let facts = self.facts.lock().clone();
        if facts.has_replicas {
            self.has_wait_command().await?;
        }
        Ok(facts)
    }

    /// How long after a replica has left this instance would know that it was promoted.
    pub(crate) fn failover_notice(&self) -> Duration {
        match self.context.options.topology {
            Topology::Sentinel { .. } => SENTINEL_NOTICE + self.context.interval,
            _ => DIRECT_NOTICE,
        }
    }

    /// Returns once this many `replicas` have every change that the server has answered so far.
    /// `unused_key` must be one that this server serves.
    pub(crate) async fn await_replicas(
        self: Arc<Self>,
        replicas: u64,
        unused_key: Bytes,
    ) -> Result<()> {
        let caller = self.callers.fetch_add(1, SeqCst) + 1;
        let (primary, (answer, answered)) = (Arc::clone(&self.primary), oneshot::channel());
        // On a task, so that a caller who gives up ends neither a shared wait nor a slow handshake.
        primary.tasks().spawn(async move {
            let mut latest = self.latest_wait.lock().await;
            if !answer.is_closed() && (latest.callers < caller || latest.replicas < replicas) {
                let callers = self.callers.load(SeqCst);
                let outcome = self
                    .wait(&mut latest.connection, replicas, unused_key)
                    .await;
                // All at once: a wait that is cut short must leave no earlier outcome as its own.
                (latest.callers, latest.replicas, latest.outcome) = (callers, replicas, outcome);
            }
            _ = answer.send(latest.outcome.clone());
        });
        let outcome = answered.await.unwrap_or_else(|_| Err(primary.lost_error()));
        // Any other kind of error would say that the change was not made.
        outcome
            .map_err(|cause| unavailable(format!("Redis's replicas may lack the write: {cause}")))
    }

    async fn wait(
        &self,
        kept: &mut Option<Connection>,
        replicas: u64,
        unused_key: Bytes,
    ) -> Result<()> {
        if !self.has_wait_command().await? {
            return Ok(());
        }
        let mark = [MARK.into(), "1".into(), unused_key];
        let wait = [replicas.to_string().into(), WAIT_MILLIS.into()];
        for _ in 0..MAX_WAITS {
            let connection = match kept.take() {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            let reply = match connection.call("EVAL", &mark).await {
                Ok(_) => connection.call("WAIT", &wait).await,
                error => error,
            };
            // The server may have closed it as idle.
            if let Err(CommandError::Disconnected(_)) = reply {
                continue;
            }
            *kept = Some(connection);
            if reply?.number::<u64>().ok_or_else(malformed)? >= replicas {
                return Ok(());
            }
        }
        Err(unavailable("one of them has not confirmed it"))
    }

    async fn connect(&self) -> Result<Connection> {
        let (dialer, address) = (&self.context.options.server_dialer, self.primary.address());
        let connection = dialer.dial(address, self.primary.tasks()).await?;
        let reached = ServerFacts::parse(&info(&connection).await?);
        if reached.run_id != self.facts.lock().run_id {
            return Err(unavailable(format!("Redis at {address} has changed")));
        }
        Ok(connection)
    }

    /// Some rented services lack it. Waiting for no replica does not block the connection.
    async fn has_wait_command(&self) -> Result<bool> {
        let probe = async {
            match self.primary.call("WAIT", &["0".into(), "1".into()]).await {
                Ok(_) => Ok(true),
                Err(CommandError::UnknownCommand | CommandError::Rejected(_)) => Ok(false),
                Err(error) => Err(name_command("WAIT", error)),
            }
        };
        self.has_wait_command
            .get_or_try_init(|| probe)
            .await
            .copied()
    }
}
