//! What a tool that only reads asks of a router.
//!
//! A session's heartbeat writes: it creates the namespace, and voids it if a server looks new. A
//! read-only router needs no heartbeat, tries no command that writes, and loads no script.

use std::sync::Arc;

use cache_core::Clock;
use cache_core::store::{InstanceId, Member, StoreError};

use super::context::{ConnectOptions, Context};
use super::primary_connection::{PrimaryConnection, Request};
use super::router::{RequestKind, Router};
use super::{refusal, subscription};
use crate::connection::{Command, CommandError, Connection, Messages, Reply};
use crate::error::Result;
use crate::format::Keyspace;
use crate::tasks::TaskGroup;

impl Router {
    pub(crate) async fn open_read_only(
        options: Arc<ConnectOptions>,
        namespace: Arc<str>,
        tasks: TaskGroup,
    ) -> Result<Arc<Self>> {
        let keyspace = Keyspace::new(namespace, options.server_dialer.database);
        let nobody = Member::new(None, InstanceId(0), Clock::default(), Arc::new(drop));
        let mut context = Context::new(options, keyspace, nobody);
        context.is_read_only = true;
        Self::open(context, tasks).await
    }

    /// Sends a command to the owner of `key`. A key of another type gives nil.
    pub(crate) async fn call(&self, key: &[u8], command: Command) -> Result<Reply> {
        let (name, request) = (command.name, Request::Command(command));
        match self
            .send(self.hash_slot(key), RequestKind::Data, &request)
            .await
        {
            Ok((reply, _)) => Ok(reply),
            Err(CommandError::WrongType(_)) => Ok(Reply::Nil),
            Err(error) => Err(name_command(name, error)),
        }
    }

    /// The connection to each primary.
    pub(crate) fn connections(&self) -> Result<Vec<Arc<Connection>>> {
        let routes = self.routes()?;
        let primaries = routes.primaries();
        primaries
            .map(|it| Ok(it.connection()?.inner.clone()))
            .collect()
    }

    /// The connection to the primary that has the control hash, and so publishes the writes.
    pub(crate) fn control_connection(&self) -> Result<Arc<Connection>> {
        Ok(self.control_node()?.inner.clone())
    }

    /// Whether nothing that the primary with the control hash says of itself would change in a restart.
    pub(crate) fn lacks_identity(&self) -> Result<bool> {
        Ok(self.control_node()?.identity.lock().is_blank())
    }

    /// Subscribes on a new connection, which is not replaced if it fails.
    pub(crate) async fn subscribe(&self) -> Result<(Connection, Messages)> {
        let (dialer, primary) = (
            &self.context.options.server_dialer,
            self.control_connection()?,
        );
        let credentials = dialer.login.fetch().await?;
        let connection = dialer
            .dial_subscriber(primary.address(), &credentials, &self.tasks)
            .await?;
        let messages = subscription::subscribe(&connection, &self.context).await?;
        Ok((connection, messages))
    }

    fn control_node(&self) -> Result<Arc<PrimaryConnection>> {
        let hash_slot = self.hash_slot(&self.context.keyspace.control());
        self.routes()?.owner(hash_slot)?.connection()
    }
}

/// Sends a command that names no key.
pub(crate) async fn call_at(connection: &Connection, command: Command) -> Result<Reply> {
    let reply = connection.call(command.name, &command.args).await;
    reply.map_err(|error| name_command(command.name, error))
}

fn name_command(name: &str, error: CommandError) -> StoreError {
    match error {
        CommandError::Denied { command: false } => error.into(),
        error => refusal::name_command(name, error),
    }
}
