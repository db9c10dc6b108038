//! The handle for counters, whose increments add up.

use std::fmt::{self, Display};
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::dead::DeadLetter;
use super::outbox::Outbox;
use crate::api::handle::Cache;
use crate::api::naming;
use crate::api::naming::KeyedBy;
use crate::context::ReadMode;
use crate::entry::{Value, codec};
use crate::store::behind::{Part, Pending};
use crate::write_behind::sink::Update;
use crate::write_behind::{Error, PendingWrite, Unreadable, sink};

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
pub struct Counters<K, N = &'static str> {
    outbox: Outbox,
    tallies: Cache<Tally, N>,
    key: PhantomData<fn(K) -> K>,
}

impl<K: Value, N: KeyedBy<K>> Counters<K, N> {
    pub(crate) fn new(outbox: Outbox, tallies: Cache<Tally, N>) -> Self {
        Self {
            outbox,
            tallies,
            key: PhantomData,
        }
    }

    /// Adds `amount`, which may be negative, in one round trip. It takes effect at once, even inside
    /// a [`transaction`](crate::transaction).
    ///
    /// # Errors
    ///
    /// Unless the store has said that it has the increment.
    pub async fn add(&self, key: &K, amount: i64) -> Result<(), Error> {
        let outbox = &self.outbox;
        let name = outbox.key(naming::encode::<N, K>(&outbox.binding, key))?;
        let letter = outbox.letter(outbox.encode(key)?, None);
        outbox.append(&name, letter, Some(amount)).await
    }

    /// The origin's count, which `load` gives and the cache keeps, plus the pending increments that
    /// it lacks. While the store is down, it is the origin's count alone.
    ///
    /// # Errors
    ///
    /// Those of `load`.
    pub async fn total<E, F>(&self, key: &K, load: impl FnOnce() -> F) -> Result<i64, E>
    where
        F: Future<Output = Result<Tally, E>>,
    {
        // In this order, a part that is flushed in between is seen twice, and never missed.
        let pending = self.pending(key).await;
        let tally = match &pending {
            Some(pending) if !self.has_heard(pending.confirmations).await => {
                let read = self.tallies.get_or_load(key, load);
                ReadMode::Bypass.scope(read).await?
            }
            _ => self.tallies.get_or_load(key, load).await?,
        };
        Ok(tally.plus(&pending.map(|it| it.parts).unwrap_or_default()))
    }

    /// Makes this instance a worker, as [`WriteBehind::flush_to`](super::WriteBehind::flush_to)
    /// does. Each update's value is the sum to add.
    ///
    /// # Errors
    ///
    /// If the cache has a sink on this instance already, or the manager has been shut down.
    pub fn flush_to<F, E: Display>(
        &self,
        sink: impl Fn(Vec<Update<K, i64>>) -> F + Send + Sync + 'static,
    ) -> Result<(), Error>
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
    {
        self.outbox.flush_to(sink::erase(decode, sink))
    }

    /// Returns once each increment so far, by any instance, is confirmed or behind a dead letter.
    ///
    /// # Errors
    ///
    /// If the store fails, or after `drain_timeout`.
    pub async fn flush(&self) -> Result<(), Error> {
        self.outbox.flush().await
    }

    /// The oldest dead letters, up to `limit`. Later increments of such a key wait behind it, and
    /// each earns it another attempt.
    ///
    /// # Errors
    ///
    /// If the store fails.
    pub async fn dead_letters(&self, limit: usize) -> Result<Vec<DeadLetter<K, i64>>, Error> {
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

    /// Drops a dead letter for good, and says whether it was still one. Later increments stay.
    ///
    /// # Errors
    ///
    /// If the store fails.
    pub async fn discard(&self, letter: &DeadLetter<K, i64>) -> Result<bool, Error> {
        self.outbox.discard(letter).await
    }

    async fn pending(&self, key: &K) -> Option<Pending> {
        let Outbox { lane, binding, .. } = &self.outbox;
        let key = self.outbox.key(naming::encode::<N, K>(binding, key)).ok()?;
        lane.ask(lane.store().ok()?.1.pending(&key)).await.ok()
    }

    /// A worker evicts a tally and then confirms the increments that it lacks. Whoever finds them
    /// gone must not take that tally from L1 because the evict is still on its way.
    async fn has_heard(&self, confirmations: u64) -> bool {
        let lane = &self.outbox.lane;
        if *lane.heard.lock() == Some(confirmations) {
            return true;
        }
        let (now, budget) = (
            lane.instance.clock.event_time(),
            &mut lane.instance.budget(),
        );
        let Ok((link, _)) = lane.store() else {
            return false;
        };
        let heard = link.confirm(now, budget).await;
        if heard {
            *lane.heard.lock() = Some(confirmations);
        }
        heard
    }
}

fn decode<K: Value>(part: &Part, _version: u32) -> Result<Update<K, i64>, Unreadable> {
    let amount = part.amount.ok_or(Unreadable::Kind)?;
    let key = codec::decode(&PendingWrite::open(part)?.key)?;
    Ok(Update::of(key, amount, part))
}

impl<K, N> Clone for Counters<K, N> {
    fn clone(&self) -> Self {
        Self {
            outbox: self.outbox.clone(),
            tallies: self.tallies.clone(),
            key: PhantomData,
        }
    }
}

impl<K, N> fmt::Debug for Counters<K, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counters")
            .field("name", &self.outbox.lane.name)
            .finish_non_exhaustive()
    }
}
