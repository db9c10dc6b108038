//! What a session holds.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use cache_core::store::Member;
use tokio_util::sync::DropGuard;

use super::batcher::Batcher;
use super::claims::{Settle, TakeClaim};
use super::reads::{Read, ReadStart};
use super::sender::Sender;
use super::stamps::ReadStamps;
use super::write::Apply;
use crate::error::{Result, misconfigured};
use crate::format::Keyspace;
use crate::tasks::TaskGroup;
use crate::topology::{ConnectOptions, Context, Router};

/// One instance's connections to Redis. Dropping it ends them and their tasks.
pub(crate) struct RedisSession {
    pub(super) sender: Arc<Sender>,
    pub(super) reads: Batcher<Read>,
    pub(super) starts: Batcher<ReadStart>,
    pub(super) claims: Batcher<TakeClaim>,
    pub(super) settles: Batcher<Settle>,
    pub(super) stamps: Batcher<ReadStamps>,
    pub(super) writes: Batcher<Apply>,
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
        let sender = Arc::new(Sender::new(Router::open(context, tasks).await?));
        Ok(Self {
            reads: Batcher::start(&sender),
            starts: Batcher::start(&sender),
            claims: Batcher::start(&sender),
            settles: Batcher::start(&sender),
            stamps: Batcher::start(&sender),
            writes: Batcher::start(&sender),
            sender,
            has_leased: AtomicBool::new(false),
            _stop_on_drop: stop_on_drop,
        })
    }
}
