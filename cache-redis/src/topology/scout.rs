//! Asks a Sentinel or a Cluster node where the primaries are.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::context::Context;
use super::layout::Layout;
use super::probe;
use crate::connection::{Connection, Failure, Reply};
use crate::error::{Result, is_misconfigured, malformed, misconfigured, unavailable};
use crate::location::{Address, Topology};
use crate::tasks::{Tasks, ticks};

pub(super) struct Scout {
    context: Arc<Context>,
    tasks: Tasks,
    /// Servers disagree while news spreads, so we stay with one for as long as its answers work.
    informant: Option<Connection>,
    /// The Cluster's nodes when last seen, which outlast those in the URL.
    nodes: Vec<Address>,
}

impl Scout {
    pub(super) fn new(context: Arc<Context>, tasks: Tasks) -> Self {
        Self {
            context,
            tasks,
            informant: None,
            nodes: Vec::new(),
        }
    }

    pub(super) fn distrust_informant(&mut self) {
        self.informant = None;
    }

    pub(super) async fn layout(&mut self) -> Result<Layout> {
        let seeds = match &self.context.deployment.topology {
            Topology::Standalone(address) => return Ok(Layout::single(address.clone())),
            Topology::Sentinel { sentinels, .. } => sentinels,
            Topology::Cluster(seeds) => seeds,
        };
        let kept = match self.informant.take() {
            Some(informant) => self.ask(informant).await.ok(),
            None => None,
        };
        let (informant, layout) = match kept {
            Some(answer) => answer,
            None => self.ask_any(seeds).await?,
        };
        self.informant = Some(informant);
        self.nodes.clone_from(&layout.nodes);
        Ok(layout)
    }

    /// Asks one more server at each tick, until one answers.
    async fn ask_any(&self, seeds: &[Address]) -> Result<(Connection, Layout)> {
        let others = self.nodes.iter().filter(|node| !seeds.contains(node));
        let mut candidates: Vec<&Address> = seeds.iter().chain(others).collect();
        fastrand::shuffle(&mut candidates);
        let mut attempts = FuturesUnordered::new();
        for (delay, address) in (0..).zip(candidates) {
            attempts.push(self.dial_and_ask(delay, address));
        }
        let mut worst = unavailable("there is no server to ask for the primary");
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok(answer) => return Ok(answer),
                Err(error) if !is_misconfigured(&worst) => worst = error,
                Err(_) => {}
            }
        }
        Err(worst)
    }

    async fn dial_and_ask(&self, delay: u32, address: &Address) -> Result<(Connection, Layout)> {
        ticks(delay).await;
        let deployment = &self.context.deployment;
        let dialer = if self.context.is_cluster() {
            &deployment.servers
        } else {
            &deployment.sentinels
        };
        let informant = dialer.dial(address, &self.tasks).await?;
        self.context.reached.store(true, SeqCst);
        self.ask(informant).await
    }

    async fn ask(&self, informant: Connection) -> Result<(Connection, Layout)> {
        let layout = match &self.context.deployment.topology {
            Topology::Sentinel { service, .. } => ask_sentinel(&informant, service).await?,
            _ => ask_cluster(&informant).await?,
        };
        Ok((informant, layout))
    }
}

async fn ask_sentinel(sentinel: &Connection, service: &str) -> Result<Layout> {
    let address = sentinel.address();
    let args = ["GET-MASTER-ADDR-BY-NAME".into(), service.to_owned().into()];
    let reply = match sentinel.call("SENTINEL", &args).await {
        Err(Failure::UnknownCommand) => Err(misconfigured(format!(
            "Redis at {address} is no Sentinel: use a redis:// URL"
        ))),
        Ok(Reply::Nil) => Err(misconfigured(format!(
            "the Sentinel at {address} knows no service called {service}"
        ))),
        reply => reply.map_err(|it| probe::blame("SENTINEL|GET-MASTER-ADDR-BY-NAME", it)),
    }?;
    let primary = || match reply.items()? {
        [host, port] => Some(address.peer(host.text()?, port.text()?.parse().ok()?)),
        _ => None,
    };
    primary().map(Layout::single).ok_or_else(malformed)
}

async fn ask_cluster(node: &Connection) -> Result<Layout> {
    let reply = node.call("CLUSTER", &["SLOTS".into()]).await;
    let reply = reply.map_err(|failure| probe::blame("CLUSTER|SLOTS", failure))?;
    let layout = Layout::parse(&reply, node.address()).ok_or_else(malformed)?;
    if layout.shards.is_empty() {
        let address = node.address();
        return Err(unavailable(format!(
            "the Cluster node at {address} knows of no slots"
        )));
    }
    Ok(layout)
}
