//! What the handles for values and for counters have in common: the backlog and its dead letters.

use std::fmt;

use crate::store::behind::Item;
use crate::write_behind::Update;

/// A write that failed `flush_attempts` times on its own. Reads still see it.
#[derive(Clone)]
pub struct DeadLetter<K, V> {
    pub(super) item: Item,
    pub(super) update: Option<Update<K, V>>,
}

impl<K, V> DeadLetter<K, V> {
    /// What the sink was to write. `None` if it does not decode as these types.
    #[must_use]
    pub fn update(&self) -> Option<&Update<K, V>> {
        self.update.as_ref()
    }

    /// The cache and the key as the store has them, such as `views:acme:7`.
    #[must_use]
    pub fn name(&self) -> &str {
        self.item.key.as_str()
    }

    /// The text of the sink's last error, or why the write does not decode.
    #[must_use]
    pub fn cause(&self) -> &str {
        &self.item.cause
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for DeadLetter<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeadLetter")
            .field("update", &self.update)
            .field("cause", &self.item.cause)
            .finish_non_exhaustive()
    }
}

/// The methods of a handle that has a `writer`, and whose sink gets what `$decode` gives.
macro_rules! backlog_methods {
    ($key:ty, $value:ty, $decode:expr) => {
        /// Makes this instance a worker, which hands the fleet's pending writes to `sink` until the
        /// manager is shut down. `Ok` confirms the whole batch; after anything else, all of it comes again.
        ///
        /// An instance makes one call of the sink at a time, and a write that is made during its key's
        /// flush waits for the next. A shutdown that gives up cancels the call, and another worker
        /// takes that batch after `flush_timeout`. Once there are `max_backlog` dead letters, failing
        /// writes stay in the backlog.
        ///
        /// # Errors
        ///
        /// If the cache has a sink on this instance already, or the manager has been shut down.
        pub fn flush_to<F, E: std::fmt::Display>(
            &self,
            sink: impl Fn(Vec<Update<$key, $value>>) -> F + Send + Sync + 'static,
        ) -> Result<(), Error>
        where
            F: Future<Output = Result<(), E>> + Send + 'static,
        {
            self.writer
                .flush_to($crate::write_behind::sink::erase($decode, sink))
        }

        /// Returns once each write so far, by any instance, is confirmed, a dead letter or behind one.
        /// A worker flushes them without waiting for `flush_interval`. If this is cancelled, a batch
        /// that the sink already has is still completed.
        ///
        /// # Errors
        ///
        /// If the store fails, or after `drain_timeout`.
        pub async fn flush(&self) -> Result<(), Error> {
            self.writer
                .flush(|round| Box::pin($crate::api::inherit(round)))
                .await
        }

        /// The oldest dead letters, up to `limit`.
        ///
        /// # Errors
        ///
        /// If the store fails.
        pub async fn dead_letters(
            &self,
            limit: usize,
        ) -> Result<Vec<DeadLetter<$key, $value>>, Error> {
            let items = self.writer.dead_letters(limit).await?.into_iter();
            let version = self.writer.version();
            let decode = |item: Item| DeadLetter {
                update: $decode(&item.part, version).ok(),
                item,
            };
            Ok(items.map(decode).collect())
        }

        /// Returns every dead letter to the backlog, and says how many there were.
        ///
        /// # Errors
        ///
        /// If the store fails.
        pub async fn replay(&self) -> Result<u64, Error> {
            self.writer.replay().await
        }

        /// Drops a dead letter for good, and says whether it was still one. Later writes of its key stay.
        ///
        /// # Errors
        ///
        /// If the store fails.
        pub async fn discard(&self, letter: &DeadLetter<$key, $value>) -> Result<bool, Error> {
            self.writer.discard(&letter.item).await
        }
    };
}
pub(super) use backlog_methods;
