//! One round of a worker: take a batch, hand it to the sink, and tell the store how that went.
//!
//! A batch that fails is quartered until an item fails alone, and only that counts against the item.
//! From then on the worker pauses longer with each failure in a row, so an outage of the origin costs
//! few calls and dead letters. After a failure it prefers new keys, so that bad ones block no other.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, timeout_at};

use super::encrypted::{decrypt_write, encrypt_cause};
use super::error::Error;
use super::queue::{PendingQueue, UndecryptableWrite};
use super::sink::{Decoded, Sink};
use crate::config::Policy;
use crate::instance::{Binding, Delivery};
use crate::l1::Author;
use crate::store::behind::{Item, MAX_DOUBLINGS, Outcome, Take, Taken};
use crate::store::{Invalidation, Key};

/// A larger batch would hold up the store, and could not be evicted in one write.
const MAX_BATCH: u64 = 5000;

/// The lease on a batch outlasts `flush_timeout` by this much, which is the time to settle it.
const LEASE_MARGIN: Duration = Duration::from_secs(1);

const MAX_CAUSE_CHARS: usize = 500;

/// A write that a worker cannot decrypt is due again after this long. A worker that found nothing else
/// pauses for twice that, so that one with the key gets its turn.
const UNDECRYPTABLE_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Flusher {
    binding: Arc<Binding>,
    sink: Sink,
    /// Held for a whole round, so that the sink is never called twice at once.
    backoff: Arc<Mutex<Backoff>>,
}

pub(super) struct Backoff {
    /// How many batches in a row have failed, counted from the first batch of one item. A batch in
    /// which every item has failed before does not count.
    failures: u32,
    last_failed: bool,
    not_before: Instant,
}

/// A batch that this worker holds.
struct TakenBatch<'a> {
    queue: &'a PendingQueue,
    policy: &'a Policy,
    token: u64,
}

impl Flusher {
    pub(super) fn new(binding: Arc<Binding>, sink: Sink) -> Self {
        let backoff = Arc::new(Mutex::new(Backoff {
            failures: 0,
            last_failed: false,
            not_before: Instant::now(),
        }));
        Self {
            binding,
            sink,
            backoff,
        }
    }

    pub(super) fn policy(&self) -> Policy {
        self.binding.policy()
    }

    /// Waits until no round is running. The next one takes the guard.
    pub(super) async fn idle(&self) -> OwnedMutexGuard<Backoff> {
        Arc::clone(&self.backoff).lock_owned().await
    }

    /// Flushes one batch of keys that have waited for `delay`, and gives the pause until the next.
    /// If it is cancelled, nobody can take its batch until the lease ends.
    pub(super) async fn round(
        &self,
        mut backoff: OwnedMutexGuard<Backoff>,
        queue: &PendingQueue,
        delay: Duration,
    ) -> Result<Duration, Error> {
        let (policy, began) = (&self.policy(), Instant::now());
        if began < backoff.not_before {
            return Ok(backoff.not_before - began);
        }
        let take = Take {
            limit: policy.flush_batch.min(MAX_BATCH),
            delay,
            lease: policy.flush_timeout + LEASE_MARGIN,
            rate: policy.flush_rate,
            retries_first: !backoff.last_failed && queue.undecryptable.lock().is_none(),
        };
        let answer = queue.batch_call(queue.store()?.take(&queue.escaped, take));
        let (token, items) = match answer.await? {
            Taken::Batch(token, items) => (token, items),
            Taken::Wait(pause) => return Ok(pause),
            Taken::Empty => return Ok(policy.flush_interval),
        };
        let batch = TakenBatch {
            queue,
            policy,
            token,
        };
        let items = batch.decrypt(items).await?;
        if items.is_empty() && queue.undecryptable.lock().is_some() {
            backoff.not_before = Instant::now() + 2 * UNDECRYPTABLE_PAUSE;
        }
        let Decoded {
            readable,
            unreadable,
            deliver,
        } = (self.sink)(items, policy.version);

        if !readable.is_empty() {
            let deadline = (Instant::now() + policy.flush_timeout).min(began + take.lease);
            let result = timeout_at(deadline, deliver).await;
            let result = result.unwrap_or_else(|_| Err("the sink ran into `flush_timeout`".into()));
            backoff.note(queue, policy, &readable, result.is_ok());
            match result {
                Ok(()) => batch.confirm(&readable).await?,
                Err(cause) => batch.fail(&readable, &cause).await?,
            }
        }
        // In a rolling deploy, another instance may be able to read them: they get their attempts.
        let mut unreadable: Vec<_> = unreadable
            .into_iter()
            .map(|(key, why)| (format!("the write does not decode: {why}"), key))
            .collect();
        unreadable.sort_unstable();
        for alike in unreadable.chunk_by(|a, b| a.0 == b.0) {
            let keys: Vec<_> = alike.iter().map(|(_, key)| key.clone()).collect();
            batch.blame(&keys, alike[0].0.clone()).await?;
        }
        Ok(Duration::ZERO)
    }
}

impl Backoff {
    fn note(&mut self, queue: &PendingQueue, policy: &Policy, items: &[Item], worked: bool) {
        self.last_failed = !worked;
        if worked {
            self.failures = 0;
        } else if items.iter().any(|item| item.strikes == 0) {
            let pause = policy.flush_backoff * (1 << self.failures.min(MAX_DOUBLINGS));
            self.not_before = Instant::now() + pause;
            let counts = self.failures > 0 || items.len() == 1;
            self.failures = self.failures.saturating_add(counts.into());
            // Not the error itself, which may quote keys and values.
            let (cache, items) = (&*queue.name, items.len());
            tracing::warn!(cache, items, ?pause, "the write-behind sink failed");
        }
    }
}

impl TakenBatch<'_> {
    /// Gives the items that this instance can decrypt. The others wait, and never become dead letters for it.
    async fn decrypt(&self, mut items: Vec<Item>) -> Result<Vec<Item>, Error> {
        let (l2, mut waiting) = (self.queue.l2()?, Vec::new());
        items.retain_mut(|Item { key, part, .. }| {
            let Err(why) = decrypt_write(l2, key, part) else {
                return true;
            };
            let write = UndecryptableWrite {
                key: key.clone(),
                sequence: part.sequence,
                why,
            };
            if self.queue.undecryptable.lock().replace(write).is_none() {
                tracing::error!(cache = &*self.queue.name, "a pending write waits: {why}");
            }
            waiting.push(key.clone());
            false
        });
        if !waiting.is_empty() {
            self.settle(&waiting, &Outcome::Postponed(UNDECRYPTABLE_PAUSE))
                .await?;
        }
        Ok(items)
    }

    async fn confirm(&self, items: &[Item]) -> Result<(), Error> {
        let keys = keys_of(items);
        if items.iter().any(|item| item.part.amount.is_some()) {
            // A cached count lacks these increments, so it must go before they do. If it cannot,
            // the lease lapses and they are delivered again.
            if self.evict(&keys).await == Delivery::Applied {
                self.settle(&keys, &Outcome::Confirmed).await?;
            }
        } else {
            // An entry that was made from a pending value lacks what only a load gives it, such as
            // the tags of its result. This also covers a writer that died before its own evict.
            let settled = self.settle(&keys, &Outcome::Confirmed).await;
            self.evict(&keys).await;
            settled?;
        }
        Ok(())
    }

    async fn fail(&self, items: &[Item], cause: &str) -> Result<(), Error> {
        let keys = keys_of(items);
        let [key] = &keys[..] else {
            return self
                .settle(&keys, &Outcome::Split((keys.len() as u64).div_ceil(4)))
                .await;
        };
        let cause = cause.chars().take(MAX_CAUSE_CHARS).collect();
        self.blame(&keys, encrypt_cause(self.queue.l2()?, key, cause))
            .await
    }

    async fn blame(&self, keys: &[Key], cause: String) -> Result<(), Error> {
        let outcome = Outcome::Blamed {
            cause,
            backoff: self.policy.flush_backoff,
            attempts: self.policy.flush_attempts,
            limit: self.policy.max_backlog,
        };
        self.settle(keys, &outcome).await
    }

    async fn settle(&self, keys: &[Key], outcome: &Outcome) -> Result<(), Error> {
        let Self { queue, token, .. } = self;
        let settle = queue.store()?.settle(&queue.escaped, *token, keys, outcome);
        let count = queue.batch_call(settle).await?;
        if count > 0 {
            let cache = &*queue.name;
            tracing::error!(cache, count, "pending writes have become dead letters");
        }
        Ok(())
    }

    async fn evict(&self, keys: &[Key]) -> Delivery {
        let evicts: Vec<_> = keys.iter().map(Invalidation::evict_key).collect();
        let (instance, budget) = (&self.queue.instance, self.queue.batch_budget());
        instance
            .publish(&evicts, Vec::new(), Author::Other, &budget)
            .await
    }
}

fn keys_of(items: &[Item]) -> Vec<Key> {
    items.iter().map(|item| item.key.clone()).collect()
}
