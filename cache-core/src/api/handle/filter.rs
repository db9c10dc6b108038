//! The handle's key filter.

use std::pin::pin;

use futures_util::{Stream, StreamExt};

use super::cache::Cache;
use crate::api::naming::{KeyedBy, encode_key};
use crate::entry::Value;

impl<T: Value, N, X> Cache<T, N, X> {
    /// Builds this instance's Bloom filter from every key that exists, of which there are about
    /// `expected`. From then on a read of any other key is answered "there is no such thing" without
    /// the store or the origin, unless a put or evict on any instance has named it since.
    ///
    /// `keys` must not ask the origin before it is first polled, or it could miss a key that is
    /// created in between.
    ///
    /// # Errors
    ///
    /// The first that `keys` gives. An earlier filter stays in force then.
    pub async fn build_filter<K, E>(
        &self,
        expected: usize,
        keys: impl Stream<Item = Result<K, E>>,
    ) -> Result<(), E>
    where
        N: KeyedBy<K>,
    {
        let build = self
            .manager
            .instance()
            .begin_filter(&self.binding.cache, expected);
        let mut keys = pin!(keys);
        while let Some(key) = keys.next().await {
            if let Some(key) = encode_key::<N, K>(&self.binding, &key?) {
                build.bloom.keys.insert(key.as_str());
            }
        }
        build.finish();
        Ok(())
    }

    /// Whether a filter is in force. After a clear of the cache or a lost message it is bypassed,
    /// until it is built again.
    #[must_use]
    pub fn has_filter(&self) -> bool {
        self.binding.cache.filter.current().is_some()
    }
}
