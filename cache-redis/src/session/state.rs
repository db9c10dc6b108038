//! What a session holds, and the ways in which it sends a command or a script.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use cache_core::store::{InstanceId, Key, Member, Record, Stored, Token};
use tokio_util::sync::DropGuard;

use super::nonce::Nonces;
use super::read_batcher::ReadBatcher;
use crate::connection::{Command, Reply};
use crate::error::{Result, misconfigured};
use crate::format::{Keyspace, hex, message, slot};
use crate::script::Script;
use crate::tasks::TaskGroup;
use crate::topology::{ConnectOptions, Context, Request, RequestKind, Router, ServerClock};

/// One instance's connections to Redis. Dropping it ends them and their tasks.
pub(crate) struct RedisSession {
    pub(super) router: Arc<Router>,
    pub(super) read_batcher: ReadBatcher,
    pub(super) clock: ServerClock,
    pub(super) nonces: Nonces,
    /// Whether any heartbeat has asked for a lease, which `close` must then release.
    pub(super) has_leased: AtomicBool,
    _stop_on_drop: DropGuard,
}

impl RedisSession {
    pub(crate) async fn open(options: Arc<ConnectOptions>, member: Member) -> Result<Self> {
        let namespace = member.namespace.clone().filter(|name| !name.is_empty());
        let namespace = namespace.ok_or_else(|| {
            misconfigured(
                "Redis needs a `namespace` in the config, to keep this service's keys apart",
            )
        })?;
        let keyspace = Keyspace::new(namespace, options.server_dialer.database);
        let context = Context::new(options, keyspace, member);
        let (tasks, stop_on_drop) = TaskGroup::default().child();
        let router = Router::open(context, tasks).await?;
        Ok(Self {
            read_batcher: ReadBatcher::start(router.clone()),
            router,
            clock: ServerClock::default(),
            nonces: Nonces::default(),
            has_leased: AtomicBool::new(false),
            _stop_on_drop: stop_on_drop,
        })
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

    /// Ends a claim, and stores `fill` if there is one. Says whether it stored.
    pub(super) async fn settle(
        &self,
        key: &Key,
        token: Token,
        fill: Option<Record>,
    ) -> Result<bool> {
        let mut args = vec![
            hex(token.0).into(),
            self.keyspace().fleet_channel().into(),
            message::settled(key).into(),
        ];
        if let Some(record) = fill {
            args.extend(slot::record(&record));
        }
        Ok(self.eval_on_key(Script::Settle, key, args).await? == Reply::Integer(1))
    }
}
