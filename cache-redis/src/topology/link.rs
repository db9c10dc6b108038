//! A connection to a primary that is ready for requests.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bytes::Bytes;
use futures_util::future::try_join_all;
use parking_lot::Mutex;

use super::context::Context;
use super::probe;
use crate::connection::{Command, Connection, Failure, Reply};
use crate::error::{Result, malformed};
use crate::location::Address;
use crate::script::Script;
use crate::tasks::Tasks;

pub(crate) enum Request {
    Plain(Command),
    Script {
        script: Script,
        keys: Vec<Bytes>,
        args: Vec<Bytes>,
    },
}

pub(super) struct Link {
    pub(super) connection: Connection,
    pub(super) replication_id: Mutex<String>,
    /// Whether a heartbeat has made sure that the server did not go back in time unnoticed.
    pub(super) checked: AtomicBool,
    digests: Vec<Bytes>,
}

impl Link {
    pub(super) async fn open(address: &Address, context: &Context, tasks: &Tasks) -> Result<Self> {
        let connection = context.deployment.servers.dial(address, tasks).await?;
        context.reached.store(true, SeqCst);
        let digests = Script::ALL.iter().map(|script| load(&connection, *script));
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
            checked: AtomicBool::new(false),
            connection,
        })
    }

    pub(super) async fn send(&self, request: &Request, asking: bool) -> Result<Reply, Failure> {
        match request {
            Request::Plain(command) => self.call(command.name, &command.args, asking).await,
            Request::Script { script, keys, args } => {
                let digest = self.digests[*script as usize].clone();
                let mut words =
                    [&[digest, keys.len().to_string().into()], &keys[..], args].concat();
                match self.call("EVALSHA", &words, asking).await {
                    Err(Failure::NoScript) => {
                        words[0] = script.source();
                        self.call("EVAL", &words, asking).await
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
    ) -> Result<Reply, Failure> {
        if asking {
            self.connection.call_asking(name, args).await
        } else {
            self.connection.call(name, args).await
        }
    }
}

async fn load(connection: &Connection, script: Script) -> Result<Bytes> {
    let args = ["LOAD".into(), script.source()];
    let reply = connection.call("SCRIPT", &args).await;
    let digest = reply.map_err(|failure| probe::blame("SCRIPT|LOAD", failure))?;
    digest.into_bytes().ok_or_else(malformed)
}
