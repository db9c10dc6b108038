//! Connections to the primaries for a tool that only reads.
//!
//! A session's heartbeat writes: it creates the namespace, and voids it if a server looks new. This
//! sends nothing but the commands that it is given, and reconnects only when the next one needs it.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use cache_core::Clock;
use cache_core::store::{InstanceId, Member, StoreError};
use tokio::sync::Mutex;
use tokio_util::sync::DropGuard;

use super::context::{ConnectOptions, Context};
use super::discovery::Discovery;
use super::identity::{Identity, info};
use super::probe;
use super::refusal;
use super::slot_map::SlotMap;
use crate::connection::{Command, CommandError, Connection, Messages, Reply, hash_slot};
use crate::error::{Result, unavailable};
use crate::format::Keyspace;
use crate::redis_url::Address;
use crate::tasks::{TaskGroup, ticks};

/// A command is sent at most this many times while its hash slot moves.
const MAX_ATTEMPTS: u32 = 10;

pub(crate) struct DirectClient {
    context: Arc<Context>,
    discovery: Discovery,
    slot_map: SlotMap,
    connections: Mutex<HashMap<Address, Arc<(Connection, Identity)>>>,
    tasks: TaskGroup,
    _stop_on_drop: DropGuard,
}

impl DirectClient {
    /// Finds the primaries.
    pub(crate) async fn open(options: Arc<ConnectOptions>, namespace: Arc<str>) -> Result<Self> {
        let keyspace = Keyspace::new(namespace, options.server_dialer.database);
        // Discovery takes a session's context, of which it uses only the options.
        let nobody = Member::new(None, InstanceId(0), Clock::default(), Arc::new(drop));
        let context = Arc::new(Context::new(options, keyspace, nobody));
        let (tasks, stop_on_drop) = TaskGroup::default().child();
        let mut discovery = Discovery::new(context.clone(), tasks.clone());
        Ok(Self {
            slot_map: discovery.slot_map().await?,
            context,
            discovery,
            connections: Mutex::default(),
            tasks,
            _stop_on_drop: stop_on_drop,
        })
    }

    /// Finds the primaries again.
    pub(crate) async fn refresh(&mut self) -> Result<()> {
        self.slot_map = self.discovery.slot_map().await?;
        Ok(())
    }

    pub(crate) fn keyspace(&self) -> &Keyspace {
        &self.context.keyspace
    }

    pub(crate) fn primaries(&self) -> Vec<&Address> {
        let mut primaries = Vec::new();
        for range in &self.slot_map.ranges {
            if !primaries.contains(&&range.address) {
                primaries.push(&range.address);
            }
        }
        primaries
    }

    /// The primary that has `key`.
    pub(crate) fn owner(&self, key: &[u8]) -> Result<&Address> {
        let range = self.slot_map.find(hash_slot(key));
        let range = range.ok_or_else(|| unavailable("no Cluster node serves the key's slot"))?;
        Ok(&self.slot_map.ranges[range].address)
    }

    /// Whether nothing that the server says of itself would change in a restart.
    pub(crate) async fn lacks_identity(&self, address: &Address) -> Result<bool> {
        Ok(self.connection(address).await?.1.is_blank())
    }

    /// Sends a command that names no key.
    pub(crate) async fn call_at(&self, address: &Address, command: &Command) -> Result<Reply> {
        let connection = &self.connection(address).await?.0;
        let reply = connection.call(command.name, &command.args).await;
        reply.map_err(|error| name_command(command, error))
    }

    /// Sends a command to the owner of `key`, following redirects. A key of another type gives nil.
    pub(crate) async fn call(&self, key: &[u8], command: &Command) -> Result<Reply> {
        let (mut address, mut asking) = (self.owner(key)?.clone(), false);
        for _ in 0..MAX_ATTEMPTS {
            let connection = &self.connection(&address).await?.0;
            let reply = if asking {
                connection.call_asking(command.name, &command.args).await
            } else {
                connection.call(command.name, &command.args).await
            };
            match reply {
                Err(CommandError::Moved(target)) => (address, asking) = (target, false),
                Err(CommandError::Ask(target)) => (address, asking) = (target, true),
                Err(CommandError::TryAgain) => ticks(1).await,
                Err(CommandError::WrongType(_)) => return Ok(Reply::Nil),
                reply => return reply.map_err(|error| name_command(command, error)),
            }
        }
        Err(CommandError::TryAgain.into())
    }

    /// Opens a connection of its own for `channel`.
    pub(crate) async fn subscribe(
        &self,
        address: &Address,
        channel: Bytes,
    ) -> Result<(Connection, Messages)> {
        let dialer = &self.context.options.server_dialer;
        let credentials = dialer.login.fetch().await?;
        let connection = dialer
            .dial_subscriber(address, &credentials, &self.tasks)
            .await?;
        match connection.subscribe(&[channel]).await {
            Ok(messages) => Ok((connection, messages)),
            Err(CommandError::Denied { command: false }) => {
                Err(probe::denied_channels(&self.context))
            }
            Err(error) => Err(refusal::name_command("SUBSCRIBE", error)),
        }
    }

    /// The lock is held while connecting, so that concurrent commands share the new connection.
    async fn connection(&self, address: &Address) -> Result<Arc<(Connection, Identity)>> {
        let mut connections = self.connections.lock().await;
        if let Some(open) = connections.get(address).filter(|it| !it.0.is_closed()) {
            return Ok(open.clone());
        }
        let dialer = &self.context.options.server_dialer;
        let connection = dialer.dial(address, &self.tasks).await?;
        let info = info(&connection).await?;
        let identity = Identity::of_primary(&info, address, self.context.is_cluster())?;
        let open = Arc::new((connection, identity));
        connections.insert(address.clone(), open.clone());
        Ok(open)
    }
}

fn name_command(command: &Command, error: CommandError) -> StoreError {
    match error {
        CommandError::Denied { command: false } => error.into(),
        error => refusal::name_command(command.name, error),
    }
}
