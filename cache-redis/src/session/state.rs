//! What a session holds, and the ways in which it sends a command or a script.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use cache_core::store::{InstanceId, Key, Member, Record, Token};
use tokio_util::sync::DropGuard;

use super::clock::ServerClock;
use super::nonce::Nonces;
use super::reader::Reader;
use crate::connection::{Command, Reply};
use crate::error::{Result, misconfigured};
use crate::format::{Names, hex, message, slot};
use crate::script::Script;
use crate::tasks::Tasks;
use crate::topology::{Context, Deployment, Purpose, Request, Router};

pub(crate) struct RedisSession {
    pub(super) router: Arc<Router>,
    pub(super) reader: Reader,
    pub(super) clock: ServerClock,
    pub(super) nonces: Nonces,
    pub(super) has_leased: AtomicBool,
    _stop_on_drop: DropGuard,
}

impl RedisSession {
    pub(crate) async fn open(deployment: Arc<Deployment>, member: Member) -> Result<Self> {
        let namespace = member.namespace.filter(|name| !name.is_empty());
        let namespace = namespace.ok_or_else(|| {
            misconfigured(
                "Redis needs a `namespace` in the config, to keep this service's keys apart",
            )
        })?;
        let names = Names::new(namespace, deployment.servers.database);
        let context = Context::new(deployment, names, member.id, member.listener);
        let (tasks, stop_on_drop) = Tasks::default().child();
        let router = Router::open(context, tasks).await?;
        Ok(Self {
            reader: Reader::start(router.clone()),
            router,
            clock: ServerClock::default(),
            nonces: Nonces::default(),
            has_leased: AtomicBool::new(false),
            _stop_on_drop: stop_on_drop,
        })
    }

    pub(super) fn names(&self) -> &Names {
        &self.router.context.names
    }

    pub(super) fn instance(&self) -> InstanceId {
        self.router.context.instance
    }

    /// Runs a script on one or more keys of one Cluster slot.
    pub(super) async fn eval(
        &self,
        script: Script,
        purpose: Purpose,
        keys: Vec<Bytes>,
        args: Vec<Bytes>,
    ) -> Result<Reply> {
        let slot = keys.first().map_or(0, |key| self.router.slot(key));
        let request = Request::Script { script, keys, args };
        self.router.run(slot, purpose, &request).await
    }

    pub(super) async fn on_slot(
        &self,
        script: Script,
        key: &Key,
        args: Vec<Bytes>,
    ) -> Result<Reply> {
        let keys = vec![self.names().slot(key)];
        self.eval(script, Purpose::Data, keys, args).await
    }

    pub(super) async fn on_control_node(&self, name: &'static str, args: Vec<Bytes>) -> Result<()> {
        let slot = self.router.slot(&self.names().control());
        let request = Request::Plain(Command { name, args });
        self.router.run(slot, Purpose::Data, &request).await?;
        Ok(())
    }

    pub(super) async fn settle(
        &self,
        key: &Key,
        token: Token,
        fill: Option<Record>,
    ) -> Result<bool> {
        let mut args = vec![
            hex(token.0).into(),
            self.names().fleet_channel().into(),
            message::settled(key).into(),
        ];
        if let Some(record) = fill {
            args.extend(slot::record(&record));
        }
        Ok(self.on_slot(Script::Settle, key, args).await? == Reply::Integer(1))
    }
}
