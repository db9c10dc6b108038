//! The handle for values, of which the last one wins.

use std::fmt;
use std::marker::PhantomData;

use super::backlog::{DeadLetter, backlog_methods};
use crate::api::handle::Cache;
use crate::api::naming::{KeyedBy, encode_pending_key};
use crate::entry::key::KeyError;
use crate::entry::{Value, codec};
use crate::instance::Binding;
use crate::manager::CacheManager;
use crate::store::Key;
use crate::store::behind::{Item, Part};
use crate::write_behind::{Error, PendingWrite, UnreadableWrite, Update, Writer};

/// Writes values behind a cache, from [`Cache::write_behind`](crate::Cache::write_behind). Clones
/// are cheap.
///
/// Every read of the cache, by a macro or a handle, is given a pending value in the place of a load.
///
/// Such a read applies the cache's declaration, but not a function's own closures over the result, and
/// asks no Bloom filter. There is no pending delete.
pub struct WriteBehind<K, V> {
    writer: Writer,
    /// The instance lives for as long as a handle does.
    manager: CacheManager,
    encode_key: fn(&Binding, &K) -> Result<Key, KeyError>,
    value: PhantomData<fn(V) -> V>,
}

impl<T: Value, N, X> Cache<T, N, X> {
    /// The handle that writes values behind this cache. `K` is the key as the sink is to get it:
    /// `(String, u64)` where readers say `("acme", 7)`.
    ///
    /// # Errors
    ///
    /// If the cache lacks the setting `write_behind`, or the manager a store that supports it.
    pub fn write_behind<K: Value>(&self) -> Result<WriteBehind<K, T>, Error>
    where
        N: KeyedBy<K>,
    {
        Ok(WriteBehind {
            writer: Writer::open(
                self.manager.instance(),
                self.manager.flush_workers(),
                &self.binding,
            )?,
            manager: self.manager.clone(),
            encode_key: encode_pending_key::<N, K>,
            value: PhantomData,
        })
    }
}

impl<K: Value, V: Value> WriteBehind<K, V> {
    /// Makes `value` the key's pending value, and evicts the key. It takes effect at once, even
    /// inside a [`transaction`](crate::transaction).
    ///
    /// # Errors
    ///
    /// Unless the store has said that it has the write.
    pub async fn set(&self, key: &K, value: &V) -> Result<(), Error> {
        let writer = &self.writer;
        let name = writer.require_key((self.encode_key)(&writer.binding, key))?;
        writer
            .set(&name, writer.encode(key)?, writer.encode(value)?)
            .await
    }

    backlog_methods!(K, V, decode);
}

fn decode<K: Value, V: Value>(part: &Part, version: u32) -> Result<Update<K, V>, UnreadableWrite> {
    let write = PendingWrite::decode(part)?;
    let value = codec::decode_pending(write.value(version)?)?;
    Ok(Update::of(codec::decode_pending(&write.key)?, value, part))
}

impl<K, V> Clone for WriteBehind<K, V> {
    fn clone(&self) -> Self {
        Self {
            writer: self.writer.clone(),
            manager: self.manager.clone(),
            ..*self
        }
    }
}

impl<K, V> fmt::Debug for WriteBehind<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteBehind")
            .field("name", &self.writer.binding.cache.name)
            .finish_non_exhaustive()
    }
}
