//! Writes as an instance of the fleet does, so that every L1 follows and strict readers are waited for.

use std::mem::ManuallyDrop;
use std::time::Duration;

use cache_core::store::behind::PendingWrites;
use cache_core::store::{StoreError, StoreErrorKind, Target};
use cache_core::{__cli, CacheManager, Config, Delivery};

use crate::confirm::Consent;
use crate::error::{Error, Result};
use crate::names;
use crate::namespace::Namespace;
use crate::output::note;

/// No call is held up by this instance, and an operator may be far from Redis.
const STORE_TIMEOUT: Duration = Duration::from_secs(5);

/// A manager that is never shut down or dropped. Either would turn the evict of one key whose shard
/// is away into a clear of its whole cache. It holds no lease or claim, so exiting leaves nothing behind.
pub(crate) struct Writer(ManuallyDrop<CacheManager>);

impl Writer {
    pub(crate) async fn join(namespace: &Namespace, consent: Consent) -> Result<Self> {
        if namespace.inspector.joining_voids_entries()? {
            consent.require(
                "void every entry of the namespace, as any new instance does on a server that gives \
                 neither a replication id nor a run id",
            )?;
        }
        let config = Config::default()
            .namespace(names::unescaped(&namespace.name))
            .store_timeout(STORE_TIMEOUT);
        let builder = CacheManager::builder()
            .config(config)
            .store(namespace.store.clone());
        let writer = Self(ManuallyDrop::new(builder.build().await?));
        if let Ok(Some(control)) = namespace.inspector.control().await
            && control.generation != namespace.control.generation
        {
            note(
                "note: every entry of the namespace has just been voided, as after a restart of Redis",
            );
        }
        Ok(writer)
    }

    /// Succeeds only once Redis has applied it and the strict readers have followed.
    pub(crate) async fn evict(&self, targets: Vec<Target>) -> Result<()> {
        if __cli::evict(&self.0, targets).await == Delivery::Applied {
            return Ok(());
        }
        let cause = self.0.health().error().map(ToString::to_string);
        Err(Error::NotApplied(
            cause.unwrap_or("Redis did not answer".into()),
        ))
    }

    pub(crate) fn pending_writes(&self) -> Result<&dyn PendingWrites> {
        let lacking =
            || StoreError::new(StoreErrorKind::Refused, "the store keeps no pending writes");
        Ok(__cli::pending_writes(&self.0).ok_or_else(lacking)?)
    }
}
