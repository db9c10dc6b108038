//! From a cache's handle to its write-behind handle.

use super::counters::{Counters, Tally};
use super::outbox::Outbox;
use super::values::WriteBehind;
use crate::api::handle::Cache;
use crate::api::naming;
use crate::api::naming::KeyedBy;
use crate::entry::Value;
use crate::write_behind::Error;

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
        let outbox = Outbox::open(&self.manager, &self.binding)?;
        Ok(WriteBehind::new(outbox, naming::encode::<N, K>))
    }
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
        let outbox = Outbox::open(&self.manager, &self.binding)?;
        Ok(Counters::new(outbox, self.clone()))
    }
}
