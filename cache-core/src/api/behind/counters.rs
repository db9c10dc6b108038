//! The handle for counters, whose increments add up.

use std::fmt;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::backlog::{DeadLetter, backlog_methods};
use crate::api::handle::Cache;
use crate::api::naming::{KeyedBy, encode_pending_key};
use crate::context::{Context, ReadMode};
use crate::entry::{Value, codec};
use crate::store::behind::{Item, Part};
use crate::write_behind::{Error, PendingWrite, UnreadableWrite, Update, Writer, sink};

/// A counter's row in the origin. The default stands for a row that does not exist yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    count: i64,
    sequence: i64,
}

impl Tally {
    /// The row's count, and the [`sequence`](Update::sequence) of the last update in it.
    #[must_use]
    pub const fn new(count: i64, sequence: i64) -> Self {
        Self { count, sequence }
    }

    /// The row's count.
    #[must_use]
    pub const fn count(self) -> i64 {
        self.count
    }

    /// The sequence of the last update in the row.
    #[must_use]
    pub const fn sequence(self) -> i64 {
        self.sequence
    }

    /// A part is in the row exactly if its sequence is not above the row's.
    fn plus(self, parts: &[Part]) -> i64 {
        let lacking = parts.iter().filter(|it| sink::sequence(it) > self.sequence);
        let amounts = lacking.filter_map(|part| part.amount);
        amounts.fold(self.count, i64::saturating_add)
    }
}

/// Counts behind a cache, from [`Cache::counters`]. Clones are cheap.
///
/// The value of each update that its sink gets is the sum to add. The increments that follow a dead
/// letter wait behind it, and each earns it another attempt.
pub struct Counters<K, N = &'static str> {
    writer: Writer,
    tallies: Cache<Tally, N>,
    key: PhantomData<fn(K) -> K>,
}

impl<N> Cache<Tally, N> {
    /// The handle that counts behind this cache, whose entries are the origin's rows.
    ///
    /// # Errors
    ///
    /// If the cache lacks the setting `write_behind`, or the manager a store that supports it.
    pub fn counters<K: Value>(&self) -> Result<Counters<K, N>, Error>
    where
        N: KeyedBy<K>,
    {
        Ok(Counters {
            writer: Writer::open(
                self.manager.instance(),
                self.manager.flush_workers(),
                &self.binding,
            )?,
            tallies: self.clone(),
            key: PhantomData,
        })
    }
}

impl<K: Value, N: KeyedBy<K>> Counters<K, N> {
    /// Adds `amount`, which may be negative, in one round trip. It takes effect at once, even inside
    /// a [`transaction`](crate::transaction).
    ///
    /// # Errors
    ///
    /// Unless the store has said that it has the increment.
    pub async fn add(&self, key: &K, amount: i64) -> Result<(), Error> {
        let writer = &self.writer;
        let name = writer.require_key(encode_pending_key::<N, K>(&writer.binding, key))?;
        writer.add(&name, writer.encode(key)?, amount).await
    }

    /// The origin's count, which `load` gives and the cache keeps, plus the pending increments that
    /// it lacks. While the store is down, it is the origin's count alone.
    ///
    /// # Errors
    ///
    /// If `load` fails.
    pub async fn total<E, F>(&self, key: &K, load: impl FnOnce() -> F) -> Result<i64, E>
    where
        F: Future<Output = Result<Tally, E>>,
    {
        Context::current().note_unfollowable_read();
        // In this order, a part that is flushed in between is seen twice, and never missed.
        let pending = match encode_pending_key::<N, K>(&self.writer.binding, key) {
            Ok(name) => self.writer.pending(&name).await,
            Err(_) => None,
        };
        let tally = match &pending {
            Some(pending) if !self.writer.has_applied_evicts(pending.confirmations).await => {
                let read = self.tallies.get_or_load(key, load);
                ReadMode::Bypass.scope(read).await?
            }
            _ => self.tallies.get_or_load(key, load).await?,
        };
        Ok(tally.plus(&pending.map(|it| it.parts).unwrap_or_default()))
    }

    backlog_methods!(K, i64, decode);
}

fn decode<K: Value>(part: &Part, _version: u32) -> Result<Update<K, i64>, UnreadableWrite> {
    let amount = part.amount.ok_or(UnreadableWrite::Kind)?;
    let key = codec::decode_pending(&PendingWrite::decode(part)?.key)?;
    Ok(Update::of(key, amount, part))
}

impl<K, N> Clone for Counters<K, N> {
    fn clone(&self) -> Self {
        Self {
            writer: self.writer.clone(),
            tallies: self.tallies.clone(),
            key: PhantomData,
        }
    }
}

impl<K, N> fmt::Debug for Counters<K, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counters")
            .field("name", &self.writer.binding.cache.name)
            .finish_non_exhaustive()
    }
}
