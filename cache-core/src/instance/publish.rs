//! The last step of every write: to L2 and the fleet, and then to this instance.

use std::sync::Arc;

use serde::Serialize;

use super::cache::CacheState;
use super::state::Instance;
use crate::entry::Entry;
use crate::l1::{Author, JournalPosition};
use crate::l2::{Budget, CAPACITY};
use crate::store::{Invalidation, Key, Put, Target, Write};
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
pub(crate) struct SealedPut {
    pub(crate) cache: Arc<CacheState>,
    pub(crate) key: Key,
    pub(crate) to_l2: Option<Put>,
    pub(crate) to_l1: Option<Arc<Entry>>,
    /// From before its body.
    pub(crate) mark: JournalPosition,
}

/// Applies `invalidations`, which have distinct targets and name the keys of `puts` too. It cannot
/// be cancelled: what is not known to have reached the store is queued.
pub(crate) async fn send(
    instance: &Instance,
    invalidations: Vec<Invalidation>,
    puts: Vec<SealedPut>,
    author: Author,
    budget: &mut Budget,
) -> Delivery {
    let Some(link) = instance.link.as_ref().filter(|_| !invalidations.is_empty()) else {
        instance.local.apply(&invalidations, author);
        fill_l1(instance, puts, &[], author);
        return Delivery::Applied;
    };
    if invalidations.len() > CAPACITY {
        return defer(instance, &invalidations);
    }

    let mut unsent = Unsent(instance, &invalidations);
    // A put on this instance that learns its key late hears of this write here, not by broadcast.
    for invalidation in &invalidations {
        instance.local.journal.record(invalidation.target(), author);
    }
    let sending = link.sending(&invalidations);
    let write = to_store(&invalidations, &puts);
    let caches = instance.local.named(&invalidations);
    let caches: Vec<_> = caches.iter().map(Arc::as_ref).collect();
    let written = link.session.write(&write);
    let answer = link.ask_for("write", &caches, budget, written).await;
    unsent.1 = &[];

    let delivery = match &answer {
        Ok(_) => Delivery::Applied,
        Err(_) => enqueue(instance, &invalidations),
    };
    // L1 is dropped after L2, or a reader here could copy the old value back in between.
    instance.local.apply(&invalidations, author);
    drop(sending);
    let stored = answer.as_ref().map_or(&[][..], |receipt| &receipt.stored);
    fill_l1(instance, puts, stored, author);
    if let Ok(receipt) = &answer {
        link.honour_leases(receipt).await;
    }
    delivery
}

/// Applies `invalidations` here, and leaves the store to the worker. It neither waits nor spawns,
/// so a drop guard can call it.
pub(crate) fn defer(instance: &Instance, invalidations: &[Invalidation]) -> Delivery {
    let delivery = enqueue(instance, invalidations);
    instance.local.apply(invalidations, Author::Other);
    delivery
}

/// Defers its invalidations if the caller is cancelled while the store has not answered.
struct Unsent<'a>(&'a Instance, &'a [Invalidation]);

impl Drop for Unsent<'_> {
    fn drop(&mut self) {
        if !self.1.is_empty() {
            defer(self.0, self.1);
        }
    }
}

fn enqueue(instance: &Instance, invalidations: &[Invalidation]) -> Delivery {
    let Some(link) = &instance.link else {
        return Delivery::Applied;
    };
    let first = link.backlog.len() == 0;
    link.backlog.push(invalidations);
    instance.local.count_each(invalidations, Count::Queued);
    if !instance.is_closed() {
        return Delivery::Queued;
    }
    if first {
        tracing::warn!("a write after `shutdown()` does not reach the cache store");
    }
    Delivery::Dropped
}

/// `stored` has the store's verdict on each put that went to L2, or nothing if it gave none.
fn fill_l1(instance: &Instance, puts: Vec<SealedPut>, stored: &[bool], author: Author) {
    let mut stored = stored.iter();
    for put in puts {
        let accepted = put.to_l2.is_none() || stored.next() == Some(&true);
        if let Some(entry) = put.to_l1.filter(|_| accepted) {
            let target = Target::Key(put.key.clone());
            let crossed = || instance.local.journal.touched(&target, put.mark, author);
            put.cache.insert_unless(entry, crossed);
        }
    }
}

fn to_store(invalidations: &[Invalidation], puts: &[SealedPut]) -> Write {
    let puts: Vec<Put> = puts.iter().filter_map(|put| put.to_l2.clone()).collect();
    let put_keys: foldhash::HashSet<&Key> = puts.iter().map(|put| &put.key).collect();
    let is_put =
        |it: &&Invalidation| matches!(it.target(), Target::Key(key) if put_keys.contains(key));
    let rest = invalidations
        .iter()
        .filter(|it| !is_put(it))
        .cloned()
        .collect();
    Write::new(puts, rest)
}
