//! The ways in which a session sends a command or a script.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use cache_core::store::{InstanceId, Key, Stored};

use super::large_caches::LargeCaches;
use super::nonce::Nonces;
use crate::connection::{Command, Reply};
use crate::error::{Result, malformed};
use crate::format::Keyspace;
use crate::script::Script;
use crate::topology::{Request, RequestKind, Router, ServerClock};

/// What a script answers for a key that Redis had no memory for.
const NO_ROOM: Reply = Reply::Integer(-1);

/// What a session shares with the tasks that send its batches.
pub(super) struct Sender {
    pub(super) router: Arc<Router>,
    pub(super) clock: ServerClock,
    pub(super) nonces: Nonces,
    pub(super) large_caches: LargeCaches,
}

impl Sender {
    pub(super) fn new(router: Arc<Router>) -> Self {
        Self {
            router,
            clock: ServerClock::default(),
            nonces: Nonces::default(),
            large_caches: LargeCaches::default(),
        }
    }

    /// Whether a script must keep to one hash slot.
    pub(super) fn is_sharded(&self) -> bool {
        self.router.context.scripts_keep_to_a_slot.load(Relaxed)
    }

    /// Keys with the same number can share a script. Shards behind one address may hash keys in any
    /// way, so there each goes alone.
    pub(super) fn script_group(&self, key: &[u8]) -> Option<u16> {
        (self.router.context.is_cluster() || !self.is_sharded()).then(|| self.router.hash_slot(key))
    }

    pub(super) fn keyspace(&self) -> &Keyspace {
        &self.router.context.keyspace
    }

    pub(super) fn instance(&self) -> InstanceId {
        self.router.context.instance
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

    /// Like [`Self::eval`], for a script that is safe to run twice: it is sent again if the
    /// connection fails. `args` must give new nonces each time, since an id that was used twice
    /// would revive the entries that recorded it.
    pub(super) async fn eval_with_retry(
        &self,
        script: Script,
        kind: RequestKind,
        keys: Vec<Bytes>,
        args: impl Fn() -> Vec<Bytes>,
    ) -> Result<Reply> {
        let hash_slot = keys.first().map_or(0, |key| self.router.hash_slot(key));
        let request = || Request::Script {
            script,
            keys: keys.clone(),
            args: args(),
        };
        self.router.run_with_retry(hash_slot, kind, request).await
    }

    /// Runs a script on the slot of one cache key. All of those are safe to run twice.
    pub(super) async fn eval_on_key(
        &self,
        script: Script,
        key: &Key,
        args: Vec<Bytes>,
    ) -> Result<Reply> {
        let keys = vec![self.keyspace().slot(key)];
        self.eval_with_retry(script, RequestKind::Data, keys, || args.clone())
            .await
    }

    /// Parses the reply of a script that answers for each of its keys.
    pub(super) fn answers<T>(
        &self,
        reply: &Reply,
        parse: impl Fn(&Reply) -> Option<T>,
    ) -> Result<Vec<Result<T>>> {
        let answer = |item: &Reply| match item {
            &NO_ROOM => Err(self.router.context.trouble.note_out_of_memory()),
            item => parse(item).ok_or_else(malformed),
        };
        let items = reply.items().ok_or_else(malformed)?;
        Ok(items.iter().map(answer).collect())
    }

    pub(super) fn mark_losses(&self, stored: &mut Stored, key: &Key) {
        let losses = &self.router.context.losses;
        losses.mark(stored, || self.keyspace().slot(key));
    }

    /// Sends a command to the primary that has the control hash, and so the subscriptions.
    pub(super) async fn call_control_node(
        &self,
        name: &'static str,
        args: Vec<Bytes>,
    ) -> Result<()> {
        let hash_slot = self.router.hash_slot(&self.keyspace().control());
        let request = Request::Command(Command { name, args });
        self.router
            .run(hash_slot, RequestKind::Data, &request)
            .await?;
        Ok(())
    }
}
