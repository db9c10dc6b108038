//! Puts an instance together.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::bindings::Bindings;
use super::handle::{CacheManager, Shared, check_names};
use super::sites::Sites;
use super::worker::Worker;
use crate::config::{Config, ConfigError};
use crate::entry::encryption::Keyring;
use crate::entry::{Value, Weighers};
use crate::instance::{Caches, Instance, PendingValues};
use crate::l2::L2;
use crate::runtime::Clock;
use crate::store::{InstanceId, Store, StoreError};

#[cfg(feature = "write-behind")]
const PENDING_VALUES: Option<&dyn PendingValues> = Some(&crate::write_behind::StoredValues);
#[cfg(not(feature = "write-behind"))]
const PENDING_VALUES: Option<&dyn PendingValues> = None;

/// Builds a [`CacheManager`].
#[derive(Default)]
#[must_use]
pub struct CacheManagerBuilder {
    config: Config,
    store: Option<Box<dyn Store>>,
    pub(super) clock: Clock,
    weighers: Weighers,
    encryption: Encryption,
}

#[derive(Default)]
enum Encryption {
    #[default]
    Off,
    /// `None` if it was given no keys.
    #[cfg_attr(
        not(feature = "encryption"),
        expect(dead_code, reason = "nothing turns it on")
    )]
    On(Option<Keyring>),
}

/// Why a [`CacheManager`] could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// A setting is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The store refuses this instance. One that is only unreachable is no error.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// There is no tokio runtime to run the background task on.
    #[error("a cache manager must be built inside a tokio runtime, or by `build_blocking`")]
    NoRuntime,
    /// The system gave no random number for the instance's id.
    #[error("the system gave no random number for the cache instance's id")]
    NoRandomness(#[source] std::io::Error),
    /// The system refused the thread or the runtime that
    /// [`build_blocking`](CacheManagerBuilder::build_blocking) needs.
    #[error("the cache could not start its background thread")]
    NoThread(#[source] std::io::Error),
    /// `encrypt_with` was given no keys.
    #[error("`encrypt_with` needs at least one key")]
    NoEncryptionKey,
}

impl CacheManager {
    /// Starts to build a manager.
    pub fn builder() -> CacheManagerBuilder {
        CacheManagerBuilder::default()
    }
}

impl CacheManagerBuilder {
    /// The settings. Without this, the built-in ones hold.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// The L2. Without one, the manager has only L1 and knows of no other instance.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = Some(Box::new(store));
        self
    }

    /// The clock that ages entries, such as a [`ManualClock`](crate::ManualClock) in a test.
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.clock = clock.into();
        self
    }

    /// Has `weigh` say how many bytes of memory a value of type `T` takes, in any cache. Without it,
    /// `l1_max_bytes` counts an estimate from what serde shows.
    ///
    /// ```
    /// # use cache_core::CacheManager;
    /// let builder = CacheManager::builder().weigher(|page: &String| page.capacity());
    /// ```
    pub fn weigher<T: Value>(
        mut self,
        weigh: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Self {
        self.weighers.add(weigh);
        self
    }

    /// Encrypts the values and pending writes that go to the store with the first of `keys`, and reads
    /// those of any of them. So the newest key comes first. Each is 32 random bytes.
    ///
    /// An entry that is in clear text, altered, moved or under another key is a miss. Cache keys, tags,
    /// sizes, times and the pending sums of counters stay readable.
    ///
    /// ```
    /// # use cache_core::CacheManager;
    /// # let (newest, previous) = ([2; 32], [1; 32]);
    /// let builder = CacheManager::builder().encrypt_with([newest, previous]);
    /// ```
    #[cfg(feature = "encryption")]
    pub fn encrypt_with(mut self, keys: impl IntoIterator<Item = [u8; 32]>) -> Self {
        self.encryption = Encryption::On(Keyring::new(keys));
        self
    }

    /// Joins the fleet. When this returns, the invalidations of other instances reach this one. If
    /// the store is unreachable, the manager starts without it and joins later.
    ///
    /// The manager's background task lives on the current runtime.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, or the store refuses the password or lacks a permission.
    pub async fn build(self) -> Result<CacheManager, BuildError> {
        let Self {
            config,
            store,
            clock,
            weighers,
            encryption,
        } = self;
        let keyring = match encryption {
            Encryption::Off => None,
            Encryption::On(keyring) => Some(keyring.ok_or(BuildError::NoEncryptionKey)?),
        };
        config.validate()?;
        check_names(&config, [])?;
        let runtime = tokio::runtime::Handle::try_current().map_err(|_| BuildError::NoRuntime)?;
        let clock = clock.for_runtime(&runtime);
        // Not from a generator that the application could seed alike in every process.
        let id = getrandom::u64().map_err(|error| BuildError::NoRandomness(error.into()))?;
        let id = InstanceId(id);

        let caches = Arc::new(Caches::new(clock.clone()));
        let has_remote_store = store.as_ref().is_some_and(Store::is_remote);
        let mut l2 = None;
        if let Some(store) = store {
            l2 = Some(L2::open(&*store, id, &config, &clock, caches.clone(), keyring).await?);
        }
        let instance = Arc::new(Instance::new(
            id,
            (clock, runtime.clone()),
            caches,
            l2,
            PENDING_VALUES,
            weighers,
        ));
        let bindings = Bindings::new(&instance, config);
        if let Some(l2) = &instance.l2 {
            l2.heartbeat.first().await?;
        }
        let shared = Arc::new(Shared {
            worker: Worker::spawn(Arc::clone(&instance), &runtime),
            bindings: Mutex::new(bindings),
            sites: Sites::new(),
            has_remote_store,
            #[cfg(feature = "metrics")]
            recorded: Mutex::default(),
            instance,
        });
        _ = shared
            .instance
            .manager
            .set(Arc::<Shared>::downgrade(&shared));
        Ok(CacheManager(shared))
    }
}

impl fmt::Debug for CacheManagerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheManagerBuilder")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
