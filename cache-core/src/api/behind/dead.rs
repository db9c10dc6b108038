//! Writes that the workers have given up on.

use std::fmt;

use super::outbox::Outbox;
use crate::store::behind::Item;
use crate::write_behind::Error;
use crate::write_behind::sink::{Decode, Update};

/// How many dead letters go back in one step, so that the store is not held up.
const REPLAY_STEP: u64 = 1000;

/// A write that failed `flush_attempts` times on its own. Reads still see it.
#[derive(Clone)]
pub struct DeadLetter<K, V> {
    item: Item,
    update: Option<Update<K, V>>,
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

impl Outbox {
    pub(super) async fn dead_letters<K, V>(
        &self,
        limit: usize,
        decode: Decode<K, V>,
    ) -> Result<Vec<DeadLetter<K, V>>, Error> {
        let (lane, version) = (&self.lane, self.policy().version);
        let read = lane.store()?.1.dead_letters(&lane.escaped, limit as u64);
        let open = |item: Item| DeadLetter {
            update: decode(&item.part, version).ok(),
            item,
        };
        let items = lane.ask_patiently(read).await?;
        Ok(items.into_iter().map(open).collect())
    }

    pub(super) async fn replay(&self) -> Result<u64, Error> {
        let lane = &self.lane;
        // Counted first, or letters that die again meanwhile could keep this going.
        let (dead, mut replayed) = (lane.measure().await?.dead, 0);
        while replayed < dead {
            let step = REPLAY_STEP.min(dead - replayed);
            let replay = lane.store()?.1.replay(&lane.escaped, step);
            match lane.ask_patiently(replay).await? {
                0 => break,
                count => replayed += count,
            }
        }
        Ok(replayed)
    }

    pub(super) fn discard<K, V>(
        &self,
        letter: &DeadLetter<K, V>,
    ) -> impl Future<Output = Result<bool, Error>> + use<'_, K, V> {
        let (key, sequence) = (letter.item.key.clone(), letter.item.part.sequence);
        async move {
            let discard = self.lane.store()?.1.discard(&key, sequence);
            self.evicting(&key, self.lane.ask(discard)).await
        }
    }
}
