//! A connection to a primary that is ready for requests.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bytes::Bytes;
use futures_util::future::try_join_all;
use parking_lot::Mutex;

use super::context::Context;
use super::probe;
use crate::connection::{Command, CommandError, Connection, Reply};
use crate::error::{Result, malformed};
use crate::redis_url::Address;
use crate::script::Script;
use crate::tasks::TaskGroup;

/// A command, or a script with its keys and arguments.
pub(crate) enum Request {
    Command(Command),
    Script {
        script: Script,
        keys: Vec<Bytes>,
        args: Vec<Bytes>,
    },
}

pub(super) struct PrimaryConnection {
    pub(super) inner: Connection,
    pub(super) replication_id: Mutex<String>,
    /// Whether a heartbeat has compared this server's replication id with the one on record. Until
    /// then it may hold evicted values that a restart or a failover brought back.
    pub(super) verified: AtomicBool,
    /// The SHA-1 of each script, in the order of [`Script::ALL`].
    digests: Vec<Bytes>,
}

impl PrimaryConnection {
    /// Connects, checks the server's topology, ACL and role, and loads the scripts.
    pub(super) async fn open(
        address: &Address,
        context: &Context,
        tasks: &TaskGroup,
    ) -> Result<Self> {
        let connection = context.options.server_dialer.dial(address, tasks).await?;
        context.reached.store(true, SeqCst);
        let digests = Script::ALL
            .iter()
            .map(|script| load_script(&connection, *script));
        let (topology, permissions, replication_id, digests) = tokio::join!(
            probe::topology(&connection, context),
            probe::permissions(&connection, context),
            probe::replication_id(&connection),
            try_join_all(digests),
        );
        topology.and(permissions)?;
        Ok(Self {
            digests: digests?,
            replication_id: Mutex::new(replication_id?),
            verified: AtomicBool::new(false),
            inner: connection,
        })
    }

    /// Sends a request, after ASKING if `asking`. On NOSCRIPT it sends the source of the script.
    pub(super) async fn send(
        &self,
        request: &Request,
        asking: bool,
    ) -> Result<Reply, CommandError> {
        match request {
            Request::Command(command) => self.call(command.name, &command.args, asking).await,
            Request::Script { script, keys, args } => {
                let digest = self.digests[*script as usize].clone();
                let mut eval_args =
                    [&[digest, keys.len().to_string().into()], &keys[..], args].concat();
                match self.call("EVALSHA", &eval_args, asking).await {
                    Err(CommandError::NoScript) => {
                        eval_args[0] = script.source();
                        self.call("EVAL", &eval_args, asking).await
                    }
                    reply => reply,
                }
            }
        }
    }

    async fn call(
        &self,
        name: &'static str,
        args: &[Bytes],
        asking: bool,
    ) -> Result<Reply, CommandError> {
        if asking {
            self.inner.call_asking(name, args).await
        } else {
            self.inner.call(name, args).await
        }
    }
}

async fn load_script(connection: &Connection, script: Script) -> Result<Bytes> {
    let args = ["LOAD".into(), script.source()];
    let reply = connection.call("SCRIPT", &args).await;
    let digest = reply.map_err(|error| probe::name_command("SCRIPT|LOAD", error))?;
    digest.into_bytes().ok_or_else(malformed)
}
