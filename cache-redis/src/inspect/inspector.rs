//! Reads single keys of a namespace.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use cache_core::store::{Claim, Group, Key, StampValue, StoreTime, Stored};
use futures_util::future::try_join;
use tokio_util::sync::DropGuard;

use super::control::Control;
use crate::connection::{Command, Reply};
use crate::error::{Result, malformed};
use crate::format::{Keyspace, slot};
use crate::store::RedisStore;
use crate::tasks::TaskGroup;
use crate::topology::failover::Losses;
use crate::topology::{Router, call_at, parse_time};

/// A read-only view of one namespace.
pub struct Inspector {
    pub(super) router: Arc<Router>,
    _stop_on_drop: DropGuard,
}

/// What is under one cache key.
#[derive(Debug)]
pub struct Slot {
    /// Its entry, or whatever stands in the place of one.
    pub stored: Option<Stored>,
    /// Until when a load or a put has a live claim.
    pub claimed_until: StoreTime,
    /// Until when no load is stored.
    pub held_until: StoreTime,
}

/// The size of a slot, and the first bytes of its entry.
#[derive(Debug)]
pub struct SlotStart {
    /// The lengths of the Redis key and of its value, together.
    pub size: u64,
    /// Empty if it has no entry.
    pub entry: Bytes,
}

#[expect(clippy::missing_errors_doc, reason = "each fails if Redis does")]
impl Inspector {
    /// Connects to the primaries of `store`. The `namespace` is escaped, and need not exist.
    pub async fn open(store: &RedisStore, namespace: Arc<str>) -> Result<Self> {
        let (tasks, stop_on_drop) = TaskGroup::default().child();
        Ok(Self {
            router: Router::open_read_only(store.options.clone(), namespace, tasks).await?,
            _stop_on_drop: stop_on_drop,
        })
    }

    /// `None` if no instance has used the namespace lately.
    pub async fn control(&self) -> Result<Option<Control>> {
        let key = self.keyspace().control();
        Ok(Control::parse(&self.call("HGETALL", key, &[]).await?))
    }

    /// Whether an instance that joins must assume that Redis has restarted, and void the namespace.
    pub fn joining_voids_entries(&self) -> Result<bool> {
        self.router.lacks_identity()
    }

    /// The time by which entries age.
    pub async fn time(&self) -> Result<StoreTime> {
        let connection = self.router.control_connection()?;
        parse_time(&call_at(&connection, Command::new("TIME", &[])).await?).ok_or_else(malformed)
    }

    /// The stamp of `group` if it has one, and until when the group is held off.
    pub async fn stamp(
        &self,
        group: &Group,
        control: &Control,
    ) -> Result<(Option<StampValue>, StoreTime)> {
        let key = self.keyspace().stamp(group);
        let reply = self.call("GET", key, &[]).await?;
        Ok(control.stamp(reply.text().unwrap_or_default()))
    }

    /// The whole slot of `key`.
    pub async fn slot(&self, key: &Key, control: &Control, now: StoreTime) -> Result<Slot> {
        let name = self.keyspace().slot(key);
        let bytes = self.call("GET", name.clone(), &[]).await?.into_bytes();
        let (mut claimed_until, held_until) =
            slot::claim_and_hold(bytes.as_deref().unwrap_or_default());
        if bytes.as_deref().is_some_and(slot::is_claim_alone) {
            let ttl = self
                .call("PTTL", name.clone(), &[])
                .await?
                .number()
                .unwrap_or(0);
            claimed_until = now + Duration::from_millis(ttl).saturating_sub(Claim::LINGER);
        }
        let mut stored = bytes.and_then(|it| slot::entry(it, || now));
        if let Some(stored) = &mut stored {
            let losses = Losses::default();
            losses.update(control.losses.clone());
            losses.mark(stored, || name);
        }
        Ok(Slot {
            stored,
            claimed_until,
            held_until,
        })
    }

    /// Measures the slot of `key`, and reads at least the first `len` bytes of its entry.
    pub async fn slot_start(&self, key: &Key, len: usize, now: StoreTime) -> Result<SlotStart> {
        let name = self.keyspace().slot(key);
        let range = ["0", &(slot::PREFIX_LEN + len).to_string()];
        let (value_len, start) = try_join(
            self.call("STRLEN", name.clone(), &[]),
            self.call("GETRANGE", name.clone(), &range),
        )
        .await?;
        let stored = start.into_bytes().and_then(|it| slot::entry(it, || now));
        Ok(SlotStart {
            size: name.len() as u64 + value_len.number().unwrap_or(0),
            entry: stored.map(|it| it.bytes).unwrap_or_default(),
        })
    }

    pub(super) fn keyspace(&self) -> &Keyspace {
        &self.router.context.keyspace
    }

    pub(super) async fn call(
        &self,
        name: &'static str,
        key: Bytes,
        args: &[&str],
    ) -> Result<Reply> {
        let mut command = Command::new(name, args);
        command.args.insert(0, key.clone());
        self.router.call(&key, command).await
    }
}

impl fmt::Debug for Inspector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inspector").finish_non_exhaustive()
    }
}
