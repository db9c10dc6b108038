//! The operations that a store offers.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::error::StoreError;
use super::fleet::{HeartbeatReply, HeartbeatRequest, InstanceId, LoadWait, Member, Position};
use super::name::{Group, Key};
use super::slot::{Claim, Claimed, Record, Stored, Token};
use super::stamp::StampValue;
use super::write::{Receipt, Write};
#[cfg(doc)]
use super::{fleet::Event, slot::Intent};

/// An L2 that instances share.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Joins a namespace. When the store is reachable, the subscription is in force on return.
    ///
    /// A store that is only unreachable still gives a session, within about a second, and that
    /// session connects by itself later.
    ///
    /// # Errors
    ///
    /// When waiting cannot help: a wrong password, a missing permission.
    async fn open(&self, member: Member) -> Result<Arc<dyn Session>, StoreError>;

    /// Whether other processes can reach it. The inspection page offers `cachectl` commands only then.
    fn is_remote(&self) -> bool {
        true
    }
}

#[async_trait]
impl Store for Box<dyn Store> {
    async fn open(&self, member: Member) -> Result<Arc<dyn Session>, StoreError> {
        (**self).open(member).await
    }

    fn is_remote(&self) -> bool {
        (**self).is_remote()
    }
}

/// One instance's connection to a [`Store`].
///
/// The caller sets deadlines, by dropping the future. While there is no connection a method fails,
/// at once or after a short wait for a reconnect. A put without a claim is never sent after its
/// future was dropped; any other request may be, if it shares a command with one that is still
/// awaited. Everything that a session stores has a TTL.
#[async_trait]
pub trait Session: Send + Sync + 'static {
    /// Reads the store's clock, takes or renews a lease, and sends this instance an
    /// [`Event::Echo`] over the same channel as [`Event::Written`].
    ///
    /// A store that may have gone back in time (a failover, a restart from a snapshot) starts a
    /// new epoch here, which invalidates every stamp and so every entry. Or it keeps the stamps, and
    /// sends [`Event::RolledBack`].
    async fn heartbeat(&self, request: HeartbeatRequest) -> Result<HeartbeatReply, StoreError>;

    /// The entry in a slot, whatever its claim. It may be cut off after `max_len` bytes.
    async fn read(&self, key: &Key, max_len: Option<usize>) -> Result<Option<Stored>, StoreError>;

    /// Asks for a slot's claim, atomically; [`Intent`] has the rules. The entry stays.
    async fn claim(&self, key: &Key, claim: Claim) -> Result<Claimed, StoreError>;

    /// If `token` is still in the slot, live or lapsed, ends that claim and stores `record` unless its
    /// row version is outdated. Says whether it stored.
    ///
    /// If anyone was told [`Claimed::Loading`], or the claim is gone, it sends [`Event::Loaded`]. For an
    /// entry that is outdated or large, or when there are many, it sends [`Event::Settled`] instead.
    async fn fill(&self, key: &Key, token: Token, record: Record) -> Result<bool, StoreError>;

    /// The stamp of each group, in order. A stamp that is missing, or that predates the epoch or
    /// a clear of the namespace, is created with an id that was never used. Each then lasts for
    /// at least `ttl`.
    async fn stamps(&self, groups: &[Group], ttl: Duration) -> Result<Vec<StampValue>, StoreError>;

    /// Applies a write, then numbers and broadcasts it as [`Event::Written`]. Lack of memory may
    /// turn a put into an evict, but never fails the write.
    ///
    /// A store that cannot do this in one atomic step broadcasts both before and after it changes
    /// the slots. A put that learns its key late relies on that: it claims the slot and then
    /// listens, and must either receive a concurrent write or lose its claim to it.
    async fn write(&self, write: &Write) -> Result<Receipt, StoreError>;

    /// Does what no call's answer depends on.
    async fn maintain(&self, task: &Maintenance) -> Result<(), StoreError>;

    /// False while the shard of `key` is known to be out of reach.
    fn reaches(&self, _key: &Key) -> bool {
        true
    }

    /// Why a store that answers is serving badly, as when it is out of memory.
    fn trouble(&self) -> Option<StoreError> {
        None
    }

    /// The pending writes of write-behind caches, if this store can keep them.
    #[cfg(feature = "write-behind")]
    fn pending_writes(&self) -> Option<&dyn super::behind::PendingWrites> {
        None
    }

    /// Gives up the lease, if it can be done promptly, and ends every connection and task.
    /// Dropping the session also ends them.
    async fn close(&self);
}

/// A request whose loss costs only time: claims lapse, leases run out, and waiters poll.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Maintenance {
    /// Keeps a claim live for this much longer, if the token is still in the slot.
    Renew(Key, Token, Duration),
    /// Removes a claim, if the token is still in the slot. The entry stays, and keeps its expiry. It
    /// sends [`Event::Settled`] if anyone was told [`Claimed::Loading`], or the claim is gone.
    Release(Key, Token),
    /// Keeps the entry in a slot, if there is one, for at least this much longer.
    Touch(Key, Duration),
    /// Removes the entry in a slot if it is longer than this, without fetching it. A store that only
    /// its instances can write to has no need to.
    Trim(Key, usize),
    /// Sends this writer an [`Event::Acknowledged`].
    Acknowledge(InstanceId, Position),
    /// Broadcasts [`Event::Waiting`].
    AnnounceWait(LoadWait),
}
