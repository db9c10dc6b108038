//! Sends commands and receives messages on one fred client.

use std::sync::Arc;

use bytes::Bytes;
use cache_core::store::StoreError;
use fred::clients::Client;
use fred::interfaces::{ClientLike, EventInterface};
use fred::types::{ClusterHash, CustomCommand, Message, Value};
use tokio::sync::broadcast;
use tokio_util::sync::DropGuard;

use super::command_error::{self, CommandError};
use super::keepalive::Keepalive;
use super::reply::Reply;
use crate::redis_url::Address;
use crate::tasks::TaskGroup;

/// Pipelines concurrent calls. It closes when it is dropped, or when its server stops answering.
pub(crate) struct Connection {
    pub(super) address: Address,
    pub(super) client: Client,
    pub(super) keepalive: Arc<Keepalive>,
    /// The connection's own tasks. Stopping them closes it.
    pub(super) tasks: TaskGroup,
    pub(super) _close_on_drop: DropGuard,
}

impl Connection {
    pub(crate) fn address(&self) -> &Address {
        &self.address
    }

    /// The tasks that end when the connection closes.
    pub(crate) fn tasks(&self) -> &TaskGroup {
        &self.tasks
    }

    pub(crate) async fn call(
        &self,
        name: &'static str,
        args: &[Bytes],
    ) -> Result<Reply, CommandError> {
        self.await_reply(Box::pin(send(&self.client, name, args)))
            .await
    }

    /// Sends ASKING and then the command, to a node that is importing its hash slot.
    pub(crate) async fn call_asking(
        &self,
        name: &'static str,
        args: &[Bytes],
    ) -> Result<Reply, CommandError> {
        let pipeline = self.client.pipeline();
        self.await_reply(Box::pin(async {
            send(&pipeline, "ASKING", &[]).await?;
            send(&pipeline, name, args).await?;
            pipeline.last().await
        }))
        .await
    }

    /// Subscribes. The connection takes no command after this.
    pub(crate) async fn subscribe(&self, channels: &[Bytes]) -> Result<Messages, CommandError> {
        let receiver = self.client.message_rx();
        // fred's own `subscribe` does not wait for the reply, so it loses a refusal. Sent as a
        // plain command, SUBSCRIBE does get a refusal. On success fred swallows the confirmation
        // and gives SUBSCRIBE the next reply instead, so a PING follows to provide one.
        let ping = async {
            let _ = send(&self.client, "PING", &[]).await;
            std::future::pending().await
        };
        self.await_reply(Box::pin(async {
            tokio::select! {
                biased;
                answer = send(&self.client, "SUBSCRIBE", channels) => answer,
                never = ping => never,
            }
        }))
        .await?;
        self.keepalive.on_message();
        let keepalive = self.keepalive.clone();
        Ok(Messages {
            receiver,
            keepalive,
        })
    }

    /// Closes the connection unless something arrives on it soon.
    pub(crate) fn expect_message(&self) {
        self.keepalive.expect_reply();
    }

    pub(crate) fn close(&self) {
        self.tasks.stop();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.tasks.is_stopped()
    }

    pub(crate) async fn closed(&self) {
        self.tasks.stopped().await;
    }

    pub(crate) fn lost_error(&self) -> StoreError {
        command_error::lost_error(&self.address)
    }

    /// Awaits a reply, unless the connection closes first. The future is boxed because fred's are
    /// large, and each layer of `async fn` would hold a copy.
    async fn await_reply(
        &self,
        call: impl Future<Output = Result<Value, fred::error::Error>> + Unpin,
    ) -> Result<Reply, CommandError> {
        self.keepalive.expect_reply();
        // Once fred's router task has ended, the client accepts commands and never answers them.
        let Some(answer) = self.tasks.until_stopped(call).await else {
            return Err(CommandError::Disconnected(self.lost_error()));
        };
        self.keepalive.on_reply();
        answer
            .map(Reply::from)
            .map_err(|error| CommandError::from_fred(&error, &self.address))
    }
}

pub(super) async fn send(
    client: &impl ClientLike,
    name: &'static str,
    args: &[Bytes],
) -> Result<Value, fred::error::Error> {
    let command = CustomCommand::new_static(name, ClusterHash::Random, false);
    let args = args.iter().cloned().map(Value::Bytes).collect();
    client.custom::<Value, Value>(command, args).await
}

/// What is published on a connection's channels.
pub(crate) struct Messages {
    receiver: broadcast::Receiver<Message>,
    keepalive: Arc<Keepalive>,
}

impl Messages {
    /// The next message, or `None` if some were dropped because the reader lagged.
    pub(crate) async fn next(&mut self) -> Option<Bytes> {
        let message = self.receiver.recv().await;
        if let Err(broadcast::error::RecvError::Closed) = message {
            return std::future::pending().await;
        }
        self.keepalive.on_message();
        Reply::from(message.ok()?.value).into_bytes()
    }
}

/// The Cluster hash slot of a key.
pub(crate) fn hash_slot(key: &[u8]) -> u16 {
    fred::util::redis_keyslot(key)
}
