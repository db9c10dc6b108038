//! The handle for values, of which the last one wins.

use std::fmt::{self, Display};
use std::marker::PhantomData;

use super::dead::DeadLetter;
use super::outbox::Outbox;
use crate::entry::key::EncodedKey;
use crate::entry::{Value, codec};
use crate::instance::Binding;
use crate::store::behind::Part;
use crate::write_behind::sink::Update;
use crate::write_behind::{Error, PendingWrite, Unreadable, sink};

/// Writes values behind a cache, from [`Cache::write_behind`](crate::Cache::write_behind). Clones
/// are cheap.
///
/// Every read of the cache, by a macro or a handle, is given a pending value in the place of a load.
pub struct WriteBehind<K, V> {
    outbox: Outbox,
    encode: fn(&Binding, &K) -> Option<EncodedKey>,
    value: PhantomData<fn(V) -> V>,
}

impl<K: Value, V: Value> WriteBehind<K, V> {
    pub(crate) fn new(outbox: Outbox, encode: fn(&Binding, &K) -> Option<EncodedKey>) -> Self {
        Self {
            outbox,
            encode,
            value: PhantomData,
        }
    }

    /// Makes `value` the key's pending value, and evicts the key. It takes effect at once, even
    /// inside a [`transaction`](crate::transaction).
    ///
    /// # Errors
    ///
    /// Unless the store has said that it has the write.
    pub async fn set(&self, key: &K, value: &V) -> Result<(), Error> {
        let outbox = &self.outbox;
        let name = outbox.key((self.encode)(&outbox.binding, key))?;
        let letter = outbox.letter(outbox.encode(key)?, Some(outbox.encode(value)?));
        let append = outbox.append(&name, letter, None);
        outbox.evicting(&name, append).await
    }

    /// Makes this instance a worker, which hands the fleet's pending writes to `sink` until the
    /// manager is shut down. `Ok` confirms the whole batch; after anything else, all of it comes again.
    ///
    /// # Errors
    ///
    /// If the cache has a sink on this instance already, or the manager has been shut down.
    pub fn flush_to<F, E: Display>(
        &self,
        sink: impl Fn(Vec<Update<K, V>>) -> F + Send + Sync + 'static,
    ) -> Result<(), Error>
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
    {
        self.outbox.flush_to(sink::erase(decode, sink))
    }

    /// Returns once each write so far, by any instance, is confirmed or a dead letter. A worker
    /// flushes them without waiting for `flush_interval`.
    ///
    /// # Errors
    ///
    /// If the store fails, or after `drain_timeout`.
    pub async fn flush(&self) -> Result<(), Error> {
        self.outbox.flush().await
    }

    /// The oldest dead letters, up to `limit`.
    ///
    /// # Errors
    ///
    /// If the store fails.
    pub async fn dead_letters(&self, limit: usize) -> Result<Vec<DeadLetter<K, V>>, Error> {
        self.outbox.dead_letters(limit, decode).await
    }

    /// Returns every dead letter to the backlog, and says how many there were.
    ///
    /// # Errors
    ///
    /// If the store fails.
    pub async fn replay(&self) -> Result<u64, Error> {
        self.outbox.replay().await
    }

    /// Drops a dead letter for good, and says whether it was still one.
    ///
    /// # Errors
    ///
    /// If the store fails.
    pub async fn discard(&self, letter: &DeadLetter<K, V>) -> Result<bool, Error> {
        self.outbox.discard(letter).await
    }
}

fn decode<K: Value, V: Value>(part: &Part, version: u32) -> Result<Update<K, V>, Unreadable> {
    let letter = PendingWrite::open(part)?;
    let value = codec::decode(letter.value(version)?)?;
    Ok(Update::of(codec::decode(&letter.key)?, value, part))
}

impl<K, V> Clone for WriteBehind<K, V> {
    fn clone(&self) -> Self {
        Self {
            outbox: self.outbox.clone(),
            ..*self
        }
    }
}

impl<K, V> fmt::Debug for WriteBehind<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteBehind")
            .field("name", &self.outbox.lane.name)
            .finish_non_exhaustive()
    }
}
