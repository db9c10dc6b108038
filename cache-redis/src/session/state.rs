//! What a session holds.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use cache_core::store::Member;
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use super::link::Link;
use super::sender::Sender;
use crate::error::{Result, misconfigured};
use crate::format::Keyspace;
use crate::tasks::TaskGroup;
use crate::topology::failover::Record;
use crate::topology::{ConnectOptions, Context, Router};

/// One instance's connections to Redis. Dropping it ends them and their tasks.
pub(crate) struct RedisSession {
    pub(super) link: Arc<Link>,
    pub(super) sender: Sender,
    /// Whether any heartbeat has asked for a lease, which `close` must then release.
    pub(super) has_leased: AtomicBool,
    /// The record after the latest heartbeat, as the script gave it and parsed.
    pub(super) last_record: Mutex<Option<(Bytes, Record)>>,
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
        let link = Arc::new(Link::new(Router::open(context, tasks).await?));
        Ok(Self {
            sender: Sender::start(&link),
            link,
            has_leased: AtomicBool::new(false),
            last_record: Mutex::default(),
            _stop_on_drop: stop_on_drop,
        })
    }
}
