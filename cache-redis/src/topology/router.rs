//! Sends a request to the primary that has its keys, and follows Cluster redirects.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::backoff::Backoff;
use super::context::Context;
use super::discovery::Discovery;
#[cfg(feature = "write-behind")]
use super::durability::Durability;
use super::last_attempt::LastAttempt;
use super::primary::{Attempt, Outage, Primary};
use super::primary_connection::{PrimaryConnection, Request};
use super::refusal;
use super::routing_table::RoutingTable;
use super::view::View;
use crate::connection::{CommandError, Reply, hash_slot};
use crate::error::{Result, closed, is_misconfigured, unavailable};
use crate::redis_url::{Address, Topology};
use crate::tasks::{TaskGroup, ticks};

/// The slot map is refreshed with each heartbeat interval. These are the pauses while a connection
/// is down, and when a redirect or a disconnect asks for a refresh early.
const REFRESH_INTERVAL_ON_ERROR: Duration = Duration::from_millis(200);
const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(20);

/// A request is sent at most this many times, and pauses between two if it has no usable redirect.
const MAX_ATTEMPTS: u32 = 40;
const RETRY_PAUSE: Duration = Duration::from_millis(5);

/// Requests wait for a new connection only this long into an outage. By then the instance's breaker
/// has opened, unless the primary is one Cluster node of several, whose keys must not stay slow.
const RECONNECT_GRACE: Duration = Duration::from_secs(2);

/// How long the connection to an importing node outside the slot map is kept.
const IMPORTING_NODE_TTL: Duration = Duration::from_secs(10);

/// `open` waits this long for any server to answer and, if one does, this much longer for every
/// connection to be ready.
const TICKS_TO_REACH: u32 = 10;
const TICKS_TO_SET_UP: u32 = 40;

/// Decides which connections a request may use, and whether it is tracked as a write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestKind {
    /// May use a connection that is not verified yet, since a heartbeat is what verifies it.
    Heartbeat,
    /// Needs a verified connection.
    Data,
    /// Like `Data`, and its time is recorded. If the primary turns out to have been replaced, the
    /// write may be lost, and the next heartbeat reports that.
    Write,
}

impl RequestKind {
    /// Whether a request of this kind waits for a connection, rather than failing at once.
    fn waits_in(self, outage: Outage) -> bool {
        let is_worth_it = match self {
            // Its failures open the breaker, and it is sent again as soon as there is a connection.
            Self::Heartbeat => false,
            // A read can go to the origin instead, so it waits only while Redis may be well.
            Self::Data => outage.last_attempt == Attempt::NotFailed,
            // Other instances serve the old value until it arrives, so it also waits for a restart
            // or a failover.
            Self::Write => outage.last_attempt != Attempt::Misconfigured,
        };
        is_worth_it && outage.since.elapsed() < RECONNECT_GRACE
    }
}

pub(crate) struct Router {
    pub(crate) context: Arc<Context>,
    pub(crate) tasks: TaskGroup,
    routes: LastAttempt<RoutingTable>,
    /// Targets of an ASK redirect that own no hash slot yet, and so are not in the slot map, each
    /// with the time when it was added.
    importing_nodes: Mutex<HashMap<Address, (Arc<Primary>, Instant)>>,
}

impl Router {
    /// Starts to connect, and waits a bounded time for the first attempts. Fails only if one of
    /// them shows a misconfiguration; the others are retried in the background.
    pub(crate) async fn open(context: Context, tasks: TaskGroup) -> Result<Arc<Self>> {
        let router = Arc::new(Self {
            context: Arc::new(context),
            tasks,
            routes: LastAttempt::pending(),
            importing_nodes: Mutex::default(),
        });
        router.tasks.spawn(router.clone().refresh_routes());
        let context = &router.context;
        let timeout = async {
            ticks(TICKS_TO_REACH).await;
            if context.reached.load(SeqCst) {
                ticks(TICKS_TO_SET_UP).await;
            }
        };
        let attempts = async {
            while router.outcomes().iter().any(Option::is_none) {
                context.attempt_ended.notified().await;
            }
        };
        tokio::select! {
            // A tool has nothing to do without Redis, and each attempt has a timeout of its own.
            () = timeout, if !context.is_read_only => {}
            () = attempts => {}
        }
        context.opened.store(true, SeqCst);
        let errors = router.outcomes().into_iter().flatten();
        let misconfiguration = errors.filter_map(Result::err).find(is_misconfigured);
        misconfiguration.map_or(Ok(router), Err)
    }

    /// The latest result of connecting to each primary and of subscribing, or of discovery if there
    /// are no routes yet. `None` stands for a first attempt that is still running.
    fn outcomes(&self) -> Vec<Option<Result<()>>> {
        match self.routes.outcome().map(|_| self.routes.get()) {
            Some(Ok(routes)) => (routes.primaries().map(|primary| primary.outcome()))
                .chain(routes.subscription.iter().map(|it| it.connection.outcome()))
                .collect(),
            Some(Err(error)) => vec![Some(Err(error))],
            None => vec![None],
        }
    }

    /// Keeps the routing table current, for as long as the session lives.
    async fn refresh_routes(self: Arc<Self>) {
        let context = &self.context;
        let mut discovery = Discovery::new(context.clone(), self.tasks.clone());
        let mut backoff = Backoff::default();
        loop {
            let slot_map = discovery.slot_map().await;
            let failure = slot_map.as_ref().err().cloned();
            let before = self.routes.get().ok();
            let routes = slot_map.and_then(|slot_map| match &before {
                Some(before) if before.slot_map == slot_map => Ok(before.clone()),
                _ => RoutingTable::new(slot_map, before.as_deref(), context, &self.tasks)
                    .map(Arc::new),
            });
            // If discovery fails, keep the previous routes: the primaries may still be up.
            self.routes.set(routes.or_else(|error| before.ok_or(error)));
            context.attempt_ended.notify_one();
            if let Topology::Standalone(_) = context.options.topology {
                return;
            }
            (self.importing_nodes.lock())
                .retain(|_, (_, since)| since.elapsed() < IMPORTING_NODE_TTL);

            let has_errors = || self.outcomes().iter().flatten().any(Result::is_err);
            let pause = if has_errors() {
                REFRESH_INTERVAL_ON_ERROR
            } else {
                context.interval
            };
            match &failure {
                Some(error) => backoff.wait(error).await,
                None => backoff.reset(),
            }
            tokio::time::sleep(MIN_REFRESH_INTERVAL).await;
            let _ = tokio::time::timeout(pause, context.refresh.notified()).await;
            if has_errors() {
                discovery.forget_source();
            }
        }
    }

    /// Whether the scripts for `hash_slot` are given their time, and so cannot tell that they are late.
    pub(crate) fn gives_time(&self, hash_slot: u16) -> bool {
        let connection = || self.routes()?.owner(hash_slot)?.connection();
        connection().is_ok_and(|it| it.given_time.is_some())
    }

    /// Whether a request for `hash_slot` would be sent at once.
    pub(crate) fn reaches(&self, hash_slot: u16) -> bool {
        let connection = || usable_connection(self.routes()?.owner(hash_slot)?, RequestKind::Data);
        connection().is_ok()
    }

    /// The hash slot of a key, or 0 where that makes no difference. Keys with the same one can share
    /// an MGET.
    pub(crate) fn hash_slot(&self, key: &[u8]) -> u16 {
        if self.context.reads_keep_to_a_slot.load(Relaxed) {
            hash_slot(key)
        } else {
            0
        }
    }

    /// Sends `request` to the owner of `hash_slot`, following MOVED, ASK and TRYAGAIN.
    ///
    /// It waits for a connection in this future and in no queue, so a request that is dropped
    /// meanwhile is never sent.
    pub(crate) async fn run(
        &self,
        hash_slot: u16,
        kind: RequestKind,
        request: &Request,
    ) -> Result<Reply> {
        Ok(self.send(hash_slot, kind, request).await?.0)
    }

    /// What the owner of `hash_slot` can promise of a pending write.
    #[cfg(feature = "write-behind")]
    pub(crate) async fn durability(&self, hash_slot: u16) -> Result<Arc<Durability>> {
        let (_, connection) = self.wait_for_owner(hash_slot, RequestKind::Data).await?;
        Ok(Arc::clone(&connection.durability))
    }

    /// Like [`Self::run`], with the durability of the server that has answered, which a redirect
    /// may have changed.
    #[cfg(feature = "write-behind")]
    pub(crate) async fn run_with_durability(
        &self,
        hash_slot: u16,
        request: &Request,
    ) -> Result<(Reply, Arc<Durability>)> {
        let (reply, connection) = self.send(hash_slot, RequestKind::Data, request).await?;
        Ok((reply, Arc::clone(&connection.durability)))
    }

    /// Like [`Self::run`], but it gives `None` if there is no connection now, or if that fails.
    pub(crate) async fn run_if_connected(
        &self,
        hash_slot: u16,
        kind: RequestKind,
        request: &Request,
    ) -> Option<Result<Reply>> {
        self.reaches(hash_slot).then_some(())?;
        match self.send(hash_slot, kind, request).await {
            Err(error) if error.ends_connection() => None,
            result => Some(result.map(|it| it.0).map_err(Into::into)),
        }
    }

    /// Like [`Self::run`], but if the connection fails it sends a second request on a new one. A
    /// request is often the first to find that a connection is dead. Redis may run both.
    pub(crate) async fn run_with_retry(
        &self,
        hash_slot: u16,
        kind: RequestKind,
        request: impl Fn() -> Request,
    ) -> Result<Reply> {
        match self.send(hash_slot, kind, &request()).await {
            Err(error) if error.ends_connection() => self.run(hash_slot, kind, &request()).await,
            result => Ok(result?.0),
        }
    }

    /// Gives the reply, and the connection that it came on.
    pub(super) async fn send(
        &self,
        hash_slot: u16,
        kind: RequestKind,
        request: &Request,
    ) -> Result<(Reply, Arc<PrimaryConnection>), CommandError> {
        let (mut primary, mut connection) = self.wait_for_owner(hash_slot, kind).await?;
        let mut asking = false;
        for _ in 0..MAX_ATTEMPTS {
            let next = match connection.send(request, asking).await {
                Ok(reply) if kind == RequestKind::Write => {
                    primary.record_write();
                    // Its primary may have been retired before the write was on record.
                    if connection.inner.is_closed() {
                        return Err(CommandError::Disconnected(connection.inner.lost_error()));
                    }
                    return Ok((reply, connection));
                }
                Ok(reply) => return Ok((reply, connection)),
                Err(CommandError::OutOfMemory) => {
                    return Err(self.context.trouble.note_out_of_memory().into());
                }
                Err(CommandError::Moved(address)) => self.follow_moved(&address, kind),
                Err(CommandError::Ask(address)) => self.follow_ask(address),
                Err(CommandError::TryAgain) => None,
                // The database has been given shards since this connection asked.
                Err(CommandError::CrossSlot) => {
                    let limit = match request {
                        Request::Command(_) | Request::LargeRead(_) => {
                            &self.context.reads_keep_to_a_slot
                        }
                        Request::Script { .. } => &self.context.scripts_keep_to_a_slot,
                    };
                    limit.store(true, Relaxed);
                    return Err(CommandError::CrossSlot);
                }
                Err(error @ CommandError::Rejected(_)) if kind == RequestKind::Heartbeat => {
                    return Err(refusal::name_command("EVALSHA of the heartbeat", error).into());
                }
                Err(error) => {
                    if error.ends_connection() {
                        connection.inner.close();
                    }
                    return Err(error);
                }
            };
            if let Some(next) = next {
                (primary, connection, asking) = next;
                continue;
            }
            tokio::time::sleep(RETRY_PAUSE).await;
            let owner = self.routes()?.owner(hash_slot)?.clone();
            // If the current owner is not ready yet, retry on the previous node, which redirects
            // again.
            if let Ok(ready) = usable_connection(&owner, kind) {
                (primary, connection) = (owner, ready);
            }
            asking = false;
        }
        Err(CommandError::TryAgain)
    }

    /// The owner of `hash_slot` and its connection, once a request of this kind may use that. The
    /// owner is looked up anew each time, since a failover may replace it.
    async fn wait_for_owner(
        &self,
        hash_slot: u16,
        kind: RequestKind,
    ) -> Result<(Arc<Primary>, Arc<PrimaryConnection>)> {
        loop {
            let primary = self.routes()?.owner(hash_slot)?.clone();
            match usable_connection(&primary, kind) {
                Ok(connection) => return Ok((primary, connection)),
                Err(_) if self.tasks.is_stopped() => return Err(closed()),
                Err(error) if !kind.waits_in(primary.outage()) => return Err(error),
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }

    pub(super) fn routes(&self) -> Result<Arc<RoutingTable>> {
        self.routes.get().map_err(|error| {
            if self.tasks.is_stopped() {
                closed()
            } else {
                error
            }
        })
    }

    /// Asks for a refresh of the slot map, and follows the redirect if its target is ready.
    fn follow_moved(&self, address: &Address, kind: RequestKind) -> Option<Redirect> {
        self.context.refresh.notify_one();
        let primary = self.routes().ok()?.at(address)?.clone();
        let connection = usable_connection(&primary, kind).ok()?;
        Some((primary, connection, false))
    }

    /// The connection need not be verified: the keys that a node is importing have just come from a
    /// primary that was.
    fn follow_ask(&self, address: Address) -> Option<Redirect> {
        let known = self.routes().ok()?.at(&address).cloned();
        let primary = known.unwrap_or_else(|| {
            let mut importing_nodes = self.importing_nodes.lock();
            let (node, _) = importing_nodes
                .entry(address)
                .or_insert_with_key(|address| {
                    let node = Primary::start(address.clone(), &self.context, &self.tasks);
                    (node, Instant::now())
                });
            node.clone()
        });
        let connection = primary.connection().ok()?;
        Some((primary, connection, true))
    }

    /// Call this before each heartbeat. It also makes the subscription expect the heartbeat's echo,
    /// so that a dead subscription is noticed and replaced.
    pub(crate) async fn view(&self) -> Result<View> {
        let routes = self.routes()?;
        match routes.subscription.as_ref().map(|it| it.connection.get()) {
            Some(Ok(subscriber)) => subscriber.expect_message(),
            Some(Err(error)) if is_misconfigured(&error) => return Err(error),
            _ => {}
        }
        Ok(View::of(routes, &self.context).await)
    }
}

/// The target of a redirect, and whether to send ASKING to it first.
type Redirect = (Arc<Primary>, Arc<PrimaryConnection>, bool);

/// The primary's connection, if a request of this kind may use it.
fn usable_connection(primary: &Primary, kind: RequestKind) -> Result<Arc<PrimaryConnection>> {
    let connection = primary.connection()?;
    if connection.inner.is_closed() {
        return Err(connection.inner.lost_error());
    }
    if kind == RequestKind::Heartbeat || connection.verified.load(SeqCst) {
        return Ok(connection);
    }
    let address = &primary.address;
    Err(unavailable(format!(
        "the new connection to Redis at {address} is waiting for a heartbeat"
    )))
}
