//! `caches`: what each cache has in Redis.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use bytesize::ByteSize;
use cache_core::__cli::EntrySummary;
use cache_core::store::behind::Backlog;
use cache_core::store::{Group, Key, StoreErrorKind};
use cache_redis::__cli::Name;
use futures_util::future::try_join_all;
use serde::Serialize;

use crate::error::Result;
use crate::namespace::Namespace;
use crate::output::{Text, table};
use crate::progress::ScanWithProgress;

#[derive(Serialize)]
pub(super) struct Caches {
    caches: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: Text,
    entries: u64,
    /// Entries that a clear has voided. They take memory until their TTL.
    cleared: u64,
    /// Of the keys and values of both kinds.
    bytes: u64,
    /// This and the next are `None` if the ACL denies the script that counts them.
    pending_writes: Option<u64>,
    dead_letters: Option<u64>,
}

/// What the scan has met of one cache.
#[derive(Default)]
struct Tally {
    /// How many entries recorded each id as that of the cache's stamp.
    by_stamp: HashMap<u64, u64>,
    bytes: u64,
    has_pending_writes: bool,
}

pub(super) async fn list(namespace: &Namespace) -> Result<Caches> {
    let mut tallies = BTreeMap::<String, Tally>::new();
    let mut scan = ScanWithProgress::new(&namespace.inspector, namespace.inspector.scan());
    while let Some(names) = scan.step().await? {
        let mut keys = Vec::new();
        for name in names {
            match name {
                Name::Slot(key) => keys.push(key),
                Name::CacheStamp(cache) => _ = tallies.entry(cache).or_default(),
                Name::PendingWrites(cache) => {
                    tallies.entry(cache).or_default().has_pending_writes = true;
                }
                Name::Control(_) => {}
            }
        }
        count_entries(namespace, &keys, &mut tallies).await?;
    }
    let rows = tallies
        .iter()
        .map(|(cache, tally)| row(namespace, cache, tally));
    Ok(Caches {
        caches: try_join_all(rows).await?,
    })
}

/// A slot that has only a claim or a hold-off is no entry, nor is another program's key.
async fn count_entries(
    namespace: &Namespace,
    keys: &[Key],
    tallies: &mut BTreeMap<String, Tally>,
) -> Result<()> {
    let start = |key| (namespace.inspector).slot_start(key, EntrySummary::START_LEN, namespace.now);
    for (key, slot) in keys.iter().zip(try_join_all(keys.iter().map(start)).await?) {
        if let Some(stamp) = EntrySummary::cache_stamp_id(&slot.entry) {
            let tally = tallies.entry(key.cache().to_owned()).or_default();
            *tally.by_stamp.entry(stamp).or_default() += 1;
            tally.bytes += slot.size;
        }
    }
    Ok(())
}

async fn row(namespace: &Namespace, cache: &str, tally: &Tally) -> Result<Row> {
    let Namespace {
        inspector,
        control,
        now,
        ..
    } = namespace;
    let (stamp, _) = inspector
        .stamp(&Group::Cache(cache.into()), control)
        .await?;
    let entries = stamp
        .and_then(|it| tally.by_stamp.get(&it.id).copied())
        .unwrap_or(0);
    let mut backlog = Some(Backlog::default());
    if tally.has_pending_writes {
        backlog = match inspector.backlog(cache, *now).await {
            Err(error) if error.kind() == StoreErrorKind::Misconfigured => None,
            measured => Some(measured?),
        };
    }
    Ok(Row {
        name: Text::new(cache),
        entries,
        cleared: tally.by_stamp.values().sum::<u64>() - entries,
        bytes: tally.bytes,
        pending_writes: backlog.as_ref().map(|it| it.keys),
        dead_letters: backlog.as_ref().map(|it| it.dead),
    })
}

impl fmt::Display for Caches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.caches.is_empty() {
            return f.write_str("No cache of this namespace has anything in Redis.");
        }
        let header = ["CACHE", "ENTRIES", "CLEARED", "BYTES", "PENDING", "DEAD"];
        let count = |count: Option<u64>| count.map_or("?".into(), |it| it.to_string());
        let rows = self.caches.iter().map(|it| {
            [
                it.name.to_string(),
                it.entries.to_string(),
                it.cleared.to_string(),
                ByteSize(it.bytes).to_string(),
                count(it.pending_writes),
                count(it.dead_letters),
            ]
        });
        f.write_str(&table(header, rows))
    }
}
