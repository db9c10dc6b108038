//! Asks a Sentinel or a Cluster node where the primaries are.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::context::Context;
use super::refusal;
use super::slot_map::SlotMap;
use crate::connection::{CommandError, Connection, Reply};
use crate::error::{Result, is_misconfigured, malformed, misconfigured, unavailable};
use crate::redis_url::{Address, Topology};
use crate::tasks::{TaskGroup, ticks};

/// Fetches the slot map, from the same server for as long as that works.
pub(super) struct Discovery {
    context: Arc<Context>,
    tasks: TaskGroup,
    /// The server that answered last. Servers disagree for a while after a change, so switching
    /// between them would make the slot map flap.
    source: Option<Connection>,
    /// The Cluster's nodes in the latest slot map. They are asked too, since the seeds in the URL
    /// may have left the Cluster.
    nodes: Vec<Address>,
}

impl Discovery {
    pub(super) fn new(context: Arc<Context>, tasks: TaskGroup) -> Self {
        Self {
            context,
            tasks,
            source: None,
            nodes: Vec::new(),
        }
    }

    /// Makes the next fetch pick a server anew, in case this one has an outdated view.
    pub(super) fn forget_source(&mut self) {
        self.source = None;
    }

    pub(super) async fn slot_map(&mut self) -> Result<SlotMap> {
        let seeds = match &self.context.options.topology {
            Topology::Standalone(address) => return Ok(SlotMap::single(address.clone())),
            Topology::Sentinel { sentinels, .. } => sentinels,
            Topology::Cluster(seeds) => seeds,
        };
        let kept = match self.source.take() {
            Some(source) => self.ask(source).await.ok(),
            None => None,
        };
        let (source, slot_map) = match kept {
            Some(answer) => answer,
            None => self.ask_any(seeds).await?,
        };
        self.source = Some(source);
        self.nodes.clone_from(&slot_map.nodes);
        Ok(slot_map)
    }

    /// Asks one more server at each tick, until one answers. If none does, a misconfiguration is
    /// reported in preference to other errors.
    async fn ask_any(&self, seeds: &[Address]) -> Result<(Connection, SlotMap)> {
        let others = self.nodes.iter().filter(|node| !seeds.contains(node));
        let mut candidates: Vec<&Address> = seeds.iter().chain(others).collect();
        fastrand::shuffle(&mut candidates);
        let mut attempts = FuturesUnordered::new();
        for (delay, address) in (0..).zip(candidates) {
            attempts.push(self.dial_and_ask(delay, address));
        }
        let mut reported_error = unavailable("there is no server to ask for the primary");
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok(answer) => return Ok(answer),
                Err(error) if !is_misconfigured(&reported_error) => reported_error = error,
                Err(_) => {}
            }
        }
        Err(reported_error)
    }

    async fn dial_and_ask(&self, delay: u32, address: &Address) -> Result<(Connection, SlotMap)> {
        ticks(delay).await;
        let options = &self.context.options;
        let dialer = if self.context.is_cluster() {
            &options.server_dialer
        } else {
            &options.sentinel_dialer
        };
        let source = dialer.dial(address, &self.tasks).await?;
        self.context.reached.store(true, SeqCst);
        self.ask(source).await
    }

    async fn ask(&self, source: Connection) -> Result<(Connection, SlotMap)> {
        let slot_map = match &self.context.options.topology {
            Topology::Sentinel { service, .. } => ask_sentinel(&source, service).await?,
            _ => ask_cluster(&source).await?,
        };
        Ok((source, slot_map))
    }
}

async fn ask_sentinel(sentinel: &Connection, service: &str) -> Result<SlotMap> {
    let address = sentinel.address();
    let args = ["GET-MASTER-ADDR-BY-NAME".into(), service.to_owned().into()];
    let reply = match sentinel.call("SENTINEL", &args).await {
        Err(CommandError::UnknownCommand) => Err(misconfigured(format!(
            "Redis at {address} is no Sentinel: use a redis:// URL"
        ))),
        Ok(Reply::Nil) => Err(misconfigured(format!(
            "the Sentinel at {address} knows no service called {service}"
        ))),
        reply => reply.map_err(|it| refusal::name_command("SENTINEL|GET-MASTER-ADDR-BY-NAME", it)),
    }?;
    let primary = || match reply.items()? {
        [host, port] => Some(address.peer(host.text()?, port.text()?.parse().ok()?)),
        _ => None,
    };
    primary().map(SlotMap::single).ok_or_else(malformed)
}

async fn ask_cluster(node: &Connection) -> Result<SlotMap> {
    let reply = node.call("CLUSTER", &["SLOTS".into()]).await;
    let reply = reply.map_err(|error| refusal::name_command("CLUSTER|SLOTS", error))?;
    let slot_map = SlotMap::parse(&reply, node.address()).ok_or_else(malformed)?;
    if slot_map.ranges.is_empty() {
        let address = node.address();
        return Err(unavailable(format!(
            "the Cluster node at {address} knows of no slots"
        )));
    }
    Ok(slot_map)
}
