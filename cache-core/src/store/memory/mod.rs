//! An L2 that lives in the process.

mod fleet;
#[cfg(feature = "write-behind")]
mod pending_queue;
#[cfg(feature = "write-behind")]
mod pending_writes;
mod session;
mod slot;
mod stamp;
mod state;
mod table;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use self::session::MemorySession;
use self::state::State;
use super::{Member, Session, Store, StoreError};

/// A complete L2 in the process, for tests and for trying the library without a server.
///
/// Clones share one store, so managers built on them form a fleet. An invalidation has reached
/// every manager by the time the write returns, which leaves a test nothing to wait for.
///
/// Entries age on the [`Clock`](crate::Clock) of the first manager that is built on the store. Give
/// all of its managers the same one.
///
/// ```
/// use cache_core::MemoryStore;
///
/// let store = MemoryStore::with_max_bytes(16 << 20);
/// let same_store = store.clone();
/// same_store.wipe();
/// ```
#[derive(Clone)]
pub struct MemoryStore {
    state: Arc<Mutex<State>>,
}

impl MemoryStore {
    /// The capacity of [`MemoryStore::new`]: 256 MiB.
    pub const DEFAULT_MAX_BYTES: usize = 256 << 20;

    /// An empty store of the default capacity.
    #[must_use]
    pub fn new() -> Self {
        Self::with_max_bytes(Self::DEFAULT_MAX_BYTES)
    }

    /// An empty store that holds about `max_bytes`, an eighth of which is reserved for stamps.
    ///
    /// When it is full, it drops what has not been used lately.
    #[must_use]
    pub fn with_max_bytes(max_bytes: usize) -> Self {
        Self {
            state: Arc::new(Mutex::new(State::new(max_bytes))),
        }
    }

    /// Forgets everything in every namespace, as Redis does on `FLUSHALL`.
    ///
    /// No event is sent: a manager notices at its next heartbeat or write. To empty a fleet's caches
    /// at once, clear them through a manager.
    pub fn wipe(&self) {
        self.state.lock().wipe();
    }

    /// How much of the capacity is in use.
    #[must_use]
    pub fn used_bytes(&self) -> usize {
        self.state.lock().used_bytes()
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn is_remote(&self) -> bool {
        false
    }

    async fn open(&self, member: Member) -> Result<Arc<dyn Session>, StoreError> {
        let session = MemorySession::join(Arc::clone(&self.state), member);
        Ok(Arc::new(session))
    }
}
