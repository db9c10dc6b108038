//! Sends commands and receives messages on one fred client.

use std::sync::Arc;

use bytes::Bytes;
use cache_core::store::StoreError;
use fred::clients::Client;
use fred::interfaces::{ClientLike, EventInterface};
use fred::types::{ClusterHash, CustomCommand, Message, Value};
use tokio::sync::broadcast;
use tokio_util::sync::DropGuard;

use super::failure::{self, Failure};
use super::reply::Reply;
use super::silence::Silence;
use crate::location::Address;
use crate::tasks::Tasks;

/// Pipelines concurrent calls. It closes when it is dropped, or when its server falls silent.
pub(crate) struct Connection {
    pub(super) address: Address,
    pub(super) client: Client,
    pub(super) silence: Arc<Silence>,
    pub(super) life: Tasks,
    pub(super) _close_on_drop: DropGuard,
}

impl Connection {
    pub(crate) fn address(&self) -> &Address {
        &self.address
    }

    pub(crate) async fn call(&self, name: &'static str, args: &[Bytes]) -> Result<Reply, Failure> {
        self.exchange(Box::pin(send(&self.client, name, args)))
            .await
    }

    /// Calls a node that is importing the command's slot.
    pub(crate) async fn call_asking(
        &self,
        name: &'static str,
        args: &[Bytes],
    ) -> Result<Reply, Failure> {
        let pipeline = self.client.pipeline();
        self.exchange(Box::pin(async {
            send(&pipeline, "ASKING", &[]).await?;
            send(&pipeline, name, args).await?;
            pipeline.last().await
        }))
        .await
    }

    /// Subscribes. The connection takes no command after this.
    pub(crate) async fn subscribe(&self, channels: &[Bytes]) -> Result<Messages, Failure> {
        let receiver = self.client.message_rx();
        // fred's own `subscribe` does not wait for the answer, and so loses a refusal. As a plain
        // command SUBSCRIBE gets its refusal; fred swallows a success, and hands it the next reply.
        let nudge = async {
            let _ = send(&self.client, "PING", &[]).await;
            std::future::pending().await
        };
        self.exchange(Box::pin(async {
            tokio::select! {
                biased;
                answer = send(&self.client, "SUBSCRIBE", channels) => answer,
                never = nudge => never,
            }
        }))
        .await?;
        self.silence.hear_message();
        let silence = self.silence.clone();
        Ok(Messages { receiver, silence })
    }

    /// Closes the connection unless something arrives on it soon.
    pub(crate) fn expect_message(&self) {
        self.silence.expect();
    }

    pub(crate) fn close(&self) {
        self.life.stop();
    }

    pub(crate) async fn closed(&self) {
        self.life.stopped().await;
    }

    pub(crate) fn lost(&self) -> StoreError {
        failure::lost(&self.address)
    }

    /// Takes a boxed future because fred's are large, and each layer would hold a copy.
    async fn exchange(
        &self,
        exchange: impl Future<Output = Result<Value, fred::error::Error>> + Unpin,
    ) -> Result<Reply, Failure> {
        self.silence.expect();
        // A client whose router has ended takes commands and never answers them.
        let Some(answer) = self.life.until_stopped(exchange).await else {
            return Err(Failure::Other(self.lost()));
        };
        self.silence.hear_reply();
        answer
            .map(Reply::from)
            .map_err(|error| Failure::of(&error, &self.address))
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
    silence: Arc<Silence>,
}

impl Messages {
    /// The next message, or `None` in the place of those lost because the reader lagged.
    pub(crate) async fn next(&mut self) -> Option<Bytes> {
        let message = self.receiver.recv().await;
        if let Err(broadcast::error::RecvError::Closed) = message {
            return std::future::pending().await;
        }
        self.silence.hear_message();
        Reply::from(message.ok()?.value).into_bytes()
    }
}

/// The Cluster slot of a key.
pub(crate) fn hash_slot(key: &[u8]) -> u16 {
    fred::util::redis_keyslot(key)
}
