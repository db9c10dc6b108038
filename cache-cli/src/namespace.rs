//! A namespace that is known to exist, and the check that a cache does.

use std::collections::BTreeSet;
use std::sync::Arc;

use cache_core::store::{Group, StoreError, StoreErrorKind, StoreTime};
use cache_redis::__cli::{Control, Inspector, Name};
use cache_redis::RedisStore;

use crate::error::{Error, Known, Result};
use crate::names;
use crate::progress::ScanWithProgress;

pub(crate) struct Namespace {
    /// As Redis shows it.
    pub(crate) name: Arc<str>,
    pub(crate) store: RedisStore,
    pub(crate) inspector: Inspector,
    /// The control hash and Redis's time, when the command began.
    pub(crate) control: Control,
    pub(crate) now: StoreTime,
}

/// What a command does about a cache of which Redis has no trace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfUnknown {
    Fail,
    SuggestForce,
    SuggestDrained,
    GoAhead,
}

impl IfUnknown {
    pub(crate) fn with_force(force: bool) -> Self {
        if force {
            Self::GoAhead
        } else {
            Self::SuggestForce
        }
    }

    /// What the error ends with.
    fn hint(self) -> &'static str {
        match self {
            Self::SuggestForce => {
                ". If the name is right and its entries are only in L1, add --force"
            }
            Self::SuggestDrained => {
                ". A write-behind cache with nothing pending leaves no trace, and has no dead letters"
            }
            Self::Fail | Self::GoAhead => "",
        }
    }
}

impl Namespace {
    /// Only reads, so a mistyped name leaves nothing behind in Redis.
    pub(crate) async fn open(store: RedisStore, name: &str) -> Result<Self> {
        let name = names::escaped(name);
        let inspector = Inspector::open(&store, name.clone()).await?;
        let control = match inspector.control().await {
            Ok(Some(control)) => control,
            Ok(None) => return Err(Error::UnknownNamespace(namespaces(&inspector).await)),
            // An ACL that allows only the right namespace denies a mistyped one.
            Err(error) if error.kind() == StoreErrorKind::Misconfigured => {
                return Err(match namespaces(&inspector).await {
                    Ok(known) if !known.contains(&name.to_string()) => {
                        Error::UnknownNamespace(Ok(known))
                    }
                    _ => error.into(),
                });
            }
            Err(error) => return Err(error.into()),
        };
        let now = inspector.time().await?;
        Ok(Self {
            name,
            store,
            inspector,
            control,
            now,
        })
    }

    /// Checks that Redis has a stamp, an entry or a pending write of `cache`.
    pub(crate) async fn require_cache(&self, cache: &str, if_unknown: IfUnknown) -> Result<()> {
        if if_unknown == IfUnknown::GoAhead {
            return Ok(());
        }
        let group = Group::Cache(cache.into());
        if let (Some(_), _) = self.inspector.stamp(&group, &self.control).await? {
            return Ok(());
        }
        match self.caches_up_to(cache).await {
            Ok(seen) if seen.iter().any(|it| it == cache) => Ok(()),
            Err(error) if error.kind() != StoreErrorKind::Misconfigured => Err(error.into()),
            known => Err(Error::UnknownCache {
                known,
                hint: if_unknown.hint(),
            }),
        }
    }

    /// The caches that a scan meets until it meets `wanted`.
    async fn caches_up_to(&self, wanted: &str) -> Known {
        let mut scan = ScanWithProgress::new(&self.inspector, self.inspector.scan());
        let mut seen = BTreeSet::new();
        while !seen.contains(wanted)
            && let Some(found) = scan.step().await?
        {
            seen.extend(found.into_iter().filter_map(|name| match name {
                Name::Slot(key) => Some(key.cache().to_owned()),
                Name::CacheStamp(cache) | Name::PendingWrites(cache) => Some(cache),
                Name::Control(_) => None,
            }));
        }
        Ok(seen.into_iter().collect())
    }
}

async fn namespaces(inspector: &Inspector) -> Result<Vec<String>, StoreError> {
    let mut scan = ScanWithProgress::new(inspector, inspector.scan_namespaces());
    let mut seen = BTreeSet::new();
    while let Some(found) = scan.step().await? {
        seen.extend(found.into_iter().filter_map(|name| match name {
            Name::Control(namespace) => Some(namespace),
            _ => None,
        }));
    }
    Ok(seen.into_iter().collect())
}
