//! What a session shares with the task that sends its requests.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use cache_core::store::{InstanceId, Key};

use super::habits::Habits;
use super::handovers::HandoverLimit;
use super::nonce::Nonces;
use crate::connection::{Command, Reply};
use crate::error::{Result, malformed};
use crate::format::Keyspace;
use crate::script::Script;
use crate::topology::{Request, RequestKind, Router, ServerClock};

/// How much of an entry that may be large is asked for on the shared connection.
const FIRST_PART: usize = 64 << 10;

pub(super) struct Link {
    pub(super) router: Arc<Router>,
    pub(super) clock: ServerClock,
    pub(super) nonces: Nonces,
    pub(super) habits: Habits,
    pub(super) handovers: HandoverLimit,
    pub(super) fleet_channel: Bytes,
}

impl Link {
    pub(super) fn new(router: Arc<Router>) -> Self {
        Self {
            fleet_channel: router.context.keyspace.fleet_channel().into(),
            router,
            clock: ServerClock::default(),
            nonces: Nonces::default(),
            habits: Habits::default(),
            handovers: HandoverLimit::default(),
        }
    }

    /// Whether a script must keep to one hash slot.
    pub(super) fn is_sharded(&self) -> bool {
        self.router.context.scripts_keep_to_a_slot.load(Relaxed)
    }

    pub(super) fn keyspace(&self) -> &Keyspace {
        &self.router.context.keyspace
    }

    pub(super) fn instance(&self) -> InstanceId {
        self.router.context.instance
    }

    pub(super) fn hash_slot(&self, key: &Key) -> u16 {
        self.router.hash_slot(&self.keyspace().slot(key))
    }

    /// The hash slot of the control hash and the stamps.
    pub(super) fn control_slot(&self) -> u16 {
        self.router.hash_slot(&self.keyspace().control())
    }

    /// Runs a script on one or more keys of one hash slot.
    pub(super) async fn eval(
        &self,
        script: Script,
        kind: RequestKind,
        keys: Vec<Bytes>,
        args: Vec<Bytes>,
    ) -> Result<Reply> {
        let hash_slot = keys.first().map_or(0, |key| self.router.hash_slot(key));
        let request = Request::Script { script, keys, args };
        self.router.run(hash_slot, kind, &request).await
    }

    /// Sends a command to the primary that has the control hash, and so the subscriptions.
    pub(super) async fn call_control_node(
        &self,
        name: &'static str,
        args: Vec<Bytes>,
    ) -> Result<()> {
        let request = Request::Command(Command { name, args });
        self.router
            .run(self.control_slot(), RequestKind::Data, &request)
            .await
            .map(drop)
    }

    /// Publishes a message to the fleet in the background. If that fails, its readers find out by polling.
    pub(super) fn publish_later(&self, message: Bytes) {
        let (router, hash_slot) = (Arc::clone(&self.router), self.control_slot());
        let request = Request::Command(Command {
            name: "PUBLISH",
            args: vec![self.fleet_channel.clone(), message],
        });
        self.router.tasks.spawn(async move {
            _ = router.run(hash_slot, RequestKind::Data, &request).await;
        });
    }

    /// Reads the start of a slot on the shared connection, and a long one again on the other.
    pub(super) async fn read_possibly_large(&self, key: &Key) -> Result<Option<Bytes>> {
        let (router, hash_slot, key) =
            (&self.router, self.hash_slot(key), self.keyspace().slot(key));
        let args = vec![key.clone(), "0".into(), FIRST_PART.to_string().into()];
        let start = Request::Command(Command {
            name: "GETRANGE",
            args,
        });
        // It fails for a key of another type, which MGET then gives as nil.
        if let Ok(Reply::Bytes(start)) = router.run(hash_slot, RequestKind::Data, &start).await
            && start.len() <= FIRST_PART
        {
            return Ok(Some(start).filter(|it| !it.is_empty()));
        }
        let whole = Request::LargeRead(Command::mget(vec![key]));
        match router.run(hash_slot, RequestKind::Data, &whole).await? {
            Reply::Array(mut values) => Ok(values.pop().and_then(Reply::into_bytes)),
            _ => Err(malformed()),
        }
    }
}
