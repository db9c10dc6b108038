//! The last steps of every write: L2 and the fleet, then L1, then the strict leaseholders.

use std::sync::Arc;

use serde::Serialize;

use super::state::Instance;
use super::view::BoundCache;
use crate::entry::SharedEntry;
use crate::l1::{Author, JournalPosition};
use crate::l2::{Budget, L2, MAX_TARGETS};
use crate::store::{Invalidation, Key, Put, Receipt, Target, Write};
use crate::telemetry::Count;

/// How far a write has come. On the instance that made it, it is in force unless it is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delivery {
    /// It has reached the store and was broadcast, or there is no store.
    Applied,
    /// It was made inside a [`transaction`](crate::transaction), and waits for the commit.
    Held,
    /// The store did not answer. The write follows, as an evict, once it does.
    Queued,
    /// The manager has been shut down, so the store will not get it.
    Dropped,
}

impl Delivery {
    /// The variants run from best to worst.
    pub(crate) fn or_worse(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |it| *it as u8)
    }
}

/// A put that is ready to be stored.
pub(crate) struct ReadyPut {
    pub(crate) bound: Arc<BoundCache>,
    pub(crate) key: Key,
    pub(crate) to_l2: Option<Put>,
    pub(crate) entry: SharedEntry,
    /// Where the journal was before its body.
    pub(crate) start: JournalPosition,
}

impl Instance {
    /// Applies `invalidations`, which have distinct targets and name the keys of `puts` too. It cannot
    /// be cancelled: what is not known to have reached the store is queued.
    pub(crate) async fn publish(
        &self,
        invalidations: &[Invalidation],
        puts: Vec<ReadyPut>,
        author: Author,
        budget: &Budget,
    ) -> Delivery {
        let Some(l2) = self.l2.as_ref().filter(|_| !invalidations.is_empty()) else {
            self.caches.apply(invalidations, author);
            self.put_in_l1(puts, &[], author);
            return Delivery::Applied;
        };
        if invalidations.len() > MAX_TARGETS {
            return self.publish_later(invalidations);
        }

        let mut unsent = Unsent(self, invalidations);
        // A put on this instance that learns its key late hears of this write here, not by broadcast.
        for invalidation in invalidations {
            self.caches.journal.record(invalidation.target(), author);
        }
        let outgoing = l2.subscriber.sending(invalidations);
        let receipt = self.write_to_l2(l2, invalidations, &puts, budget).await;
        unsent.1 = &[];
        let delivery = match &receipt {
            Some(receipt) => self.enqueue_undelivered(invalidations, &receipt.undelivered),
            None => self.enqueue(invalidations),
        };

        // L1 is dropped after L2, or a reader here could copy the old value back in between.
        self.caches.apply(invalidations, author);
        drop(outgoing);
        self.put_in_l1(puts, receipt.as_ref().map_or(&[], |it| &it.stored), author);

        if let Some(receipt) = receipt
            .as_ref()
            .filter(|it| l2.subscriber.leases.may_delay(it))
        {
            Box::pin(
                l2.subscriber
                    .leases
                    .wait_for_holders(receipt, invalidations),
            )
            .await;
        }
        delivery
    }

    /// Applies `invalidations` here, and leaves the store to the background task. It neither waits
    /// nor spawns, so a drop guard can call it.
    pub(crate) fn publish_later(&self, invalidations: &[Invalidation]) -> Delivery {
        let delivery = self.enqueue(invalidations);
        self.caches.apply(invalidations, Author::Other);
        delivery
    }

    async fn write_to_l2(
        &self,
        l2: &L2,
        invalidations: &[Invalidation],
        puts: &[ReadyPut],
        budget: &Budget,
    ) -> Option<Receipt> {
        let (write, caches) = (
            to_write(invalidations, puts),
            self.caches.named(invalidations),
        );
        let (client, cache) = (&l2.client, caches.first().map(|it| &*it.name));
        let receipt = match client.begin_call("write", cache, budget) {
            Ok(call) => {
                let spent = budget
                    .spend_timed(call.allowed, client.session.write(&write))
                    .await;
                call.end(spent, caches.iter().map(|it| &*it.counters))
            }
            Err(skipped) => Err(skipped),
        };
        l2.outbox.backlog.note_write(invalidations, &receipt);
        receipt.ok()
    }

    /// `stored` says of each put that went to L2 whether it was stored. It is empty without an answer.
    fn put_in_l1(&self, puts: Vec<ReadyPut>, stored: &[bool], author: Author) {
        let mut stored = stored.iter();
        for put in puts {
            let accepted = put.to_l2.is_none() || stored.next() == Some(&true);
            let BoundCache { cache, policy, .. } = &*put.bound;
            if accepted {
                let now = self.clock.ttl_time();
                cache
                    .history
                    .note_entry(&put.key, &put.entry, false, policy, now);
            }
            if accepted && policy.l1 {
                let target = Target::Key(put.key.clone());
                let crossed = || self.caches.journal.touched(&target, put.start, author);
                cache.l1.put_unless(&put.key, put.entry, crossed);
            }
        }
    }

    fn enqueue_undelivered(&self, invalidations: &[Invalidation], keys: &[Key]) -> Delivery {
        if keys.is_empty() {
            return Delivery::Applied;
        }
        let keys: foldhash::HashSet<&Key> = keys.iter().collect();
        let awaits_shard =
            |it: &&Invalidation| matches!(it.target(), Target::Key(key) if keys.contains(key));
        self.enqueue(
            &invalidations
                .iter()
                .filter(awaits_shard)
                .cloned()
                .collect::<Vec<_>>(),
        )
    }

    fn enqueue(&self, invalidations: &[Invalidation]) -> Delivery {
        let Some(l2) = &self.l2 else {
            return Delivery::Applied;
        };
        let first = l2.outbox.backlog.len() == 0;
        l2.outbox.backlog.push(invalidations);
        self.caches
            .count_each(invalidations, Count::InvalidationQueued);
        if !self.is_closed() {
            return Delivery::Queued;
        }
        if first {
            tracing::warn!("a write after `shutdown()` does not reach the cache store");
        }
        Delivery::Dropped
    }
}

/// A put stands for the invalidation of its key.
fn to_write(invalidations: &[Invalidation], puts: &[ReadyPut]) -> Write {
    let puts: Vec<_> = puts.iter().filter_map(|put| put.to_l2.clone()).collect();
    let mut others = Vec::new();
    if invalidations.len() > puts.len() {
        let put_keys: foldhash::HashSet<&Key> = puts.iter().map(|put| &put.key).collect();
        let is_put =
            |it: &&Invalidation| matches!(it.target(), Target::Key(key) if put_keys.contains(key));
        others.extend(invalidations.iter().filter(|it| !is_put(it)).cloned());
    }
    Write::new(puts, others)
}

/// Queues its invalidations if the caller is cancelled while the store has not answered.
struct Unsent<'a>(&'a Instance, &'a [Invalidation]);

impl Drop for Unsent<'_> {
    fn drop(&mut self) {
        if !self.1.is_empty() {
            self.0.publish_later(self.1);
        }
    }
}
