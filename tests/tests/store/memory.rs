//! What `MemoryStore` promises beyond the contract.

use std::time::Duration;

use cache_core::store::{Claim, Claimed, Event, Guard, Record, StoreErrorKind, Target, Token};
use cache_core::{Clock, ManualClock, MemoryStore};

use crate::peer::{LONG, Peer, SHORT, key, lasting, load, record, tag};

const NANOSECOND: Duration = Duration::from_nanos(1);

async fn join(store: &MemoryStore, clock: impl Into<Clock>) -> Peer {
    Peer::join(store, None, clock.into()).await
}

fn kilobyte() -> Record {
    Record::new(vec![1; 1000].into(), LONG)
}

#[tokio::test(start_paused = true)]
async fn a_write_has_been_heard_when_it_returns() {
    let (store, clock) = (MemoryStore::new(), ManualClock::new());
    let (writer, other) = (join(&store, clock.clone()).await, join(&store, clock).await);
    writer.evict(Target::Key(key(1))).await;
    assert!(matches!(other.events().pop(), Some(Event::Written { .. })));
}

#[tokio::test(start_paused = true)]
async fn having_no_namespace_is_a_namespace_of_its_own() {
    let store = MemoryStore::new();
    let nameless = join(&store, Clock::default()).await;
    let named = Peer::join(&store, Some("shop"), Clock::default()).await;
    nameless.plant(&key(1), record("lamp")).await;
    assert_eq!(named.read(&key(1)).await, None);
}

#[tokio::test(start_paused = true)]
async fn entries_and_stamps_age_on_the_first_clock_to_the_nanosecond() {
    let (store, clock) = (MemoryStore::new(), ManualClock::new());
    let start = join(&store, clock.clone()).await.time().await;
    let peer = join(&store, Clock::default()).await;
    peer.plant(&key(1), record("lamp")).await;
    let kept = peer.stamp(&tag("kept"), LONG).await;
    let lost = peer.stamp(&tag("lost"), LONG).await;

    tokio::time::advance(LONG * 2).await;
    clock.advance(LONG.saturating_sub(NANOSECOND));
    assert!(peer.read(&key(1)).await.is_some());
    assert_eq!(peer.stamp(&tag("kept"), LONG).await, kept);

    clock.advance(NANOSECOND);
    assert_eq!(peer.time().await, start + LONG);
    assert_eq!(peer.read(&key(1)).await, None);
    assert_ne!(peer.stamp(&tag("lost"), LONG).await, lost);
}

#[tokio::test(start_paused = true)]
async fn claims_leases_and_the_epoch_age_with_the_runtime() {
    let (store, clock) = (MemoryStore::new(), ManualClock::new());
    let peer = join(&store, clock.clone()).await;
    assert_eq!(peer.evict(Target::Namespace).await.epoch_age, Duration::MAX);
    store.wipe();
    peer.take(&key(1), lasting(SHORT, load(1))).await;
    peer.heartbeat(Some(SHORT)).await;

    clock.advance(LONG);
    let held = Claimed::Loading(Token(1));
    assert_eq!(peer.claim(&key(1), load(2)).await, held);
    assert!(peer.heartbeat(None).await.leases);

    tokio::time::advance(SHORT).await;
    peer.take(&key(1), load(2)).await;
    assert!(!peer.heartbeat(None).await.leases);
    assert_eq!(peer.evict(Target::Namespace).await.epoch_age, SHORT);
}

#[tokio::test(start_paused = true)]
async fn a_lapsed_claim_lingers_and_then_goes() {
    let peer = join(&MemoryStore::new(), Clock::default()).await;
    peer.take(&key(1), lasting(SHORT, load(1))).await;
    peer.take(&key(2), lasting(SHORT, load(1))).await;
    tokio::time::advance(Claim::LINGER).await;
    assert!(peer.fill(&key(1), 1, record("slow")).await);
    tokio::time::advance(SHORT).await;
    assert!(!peer.fill(&key(2), 1, record("too slow")).await);
}

#[tokio::test(start_paused = true)]
async fn a_full_store_keeps_its_stamps_and_what_is_in_use() {
    let store = MemoryStore::with_max_bytes(100_000);
    let peer = join(&store, Clock::default()).await;
    let stamp = peer.stamp(&tag("shelf"), LONG).await;
    let mut reloads = 0;
    for id in 1..2_000 {
        assert!(peer.plant(&key(id), kilobyte()).await.is_some());
        if peer.read(&key(0)).await.is_none() {
            peer.plant(&key(0), kilobyte()).await;
            reloads += 1;
        }
        assert!(store.used_bytes() <= 100_000);
    }
    assert!(store.used_bytes() > 80_000);
    assert!(reloads <= 2, "the hot entry was loaded {reloads} times");
    assert_eq!(peer.stamp(&tag("shelf"), LONG).await, stamp);
}

#[tokio::test(start_paused = true)]
async fn stamps_and_claims_count_against_the_capacity() {
    let store = MemoryStore::with_max_bytes(100_000);
    let peer = join(&store, Clock::default()).await;
    for id in 0..2_000 {
        peer.stamp(&tag(&id.to_string()), LONG).await;
        peer.take(&key(id), load(1)).await;
    }
    assert!((90_000..=100_000).contains(&store.used_bytes()));
}

#[tokio::test(start_paused = true)]
async fn an_entry_larger_than_the_store_is_refused_and_costs_no_other() {
    let peer = join(&MemoryStore::with_max_bytes(1000), Clock::default()).await;
    let small = peer.plant(&key(1), record("lamp")).await;
    peer.take(&key(2), load(1)).await;
    let refusal = peer.session.fill(&key(2), Token(1), kilobyte()).await;
    assert_eq!(refusal.unwrap_err().kind(), StoreErrorKind::Refused);

    peer.plant(&key(2), record("old")).await;
    let guard = Guard::Before(peer.time().await + LONG);
    assert!(!peer.put(&key(2), guard, kilobyte()).await);
    assert_eq!(peer.read(&key(2)).await, None);
    assert_eq!(peer.read(&key(1)).await, small);
}

#[tokio::test(start_paused = true)]
async fn heartbeats_alone_reclaim_what_has_expired() {
    let store = MemoryStore::new();
    let peer = join(&store, Clock::default()).await;
    for id in 0..1_000 {
        peer.plant(&key(id), kilobyte()).await;
        peer.stamp(&tag(&id.to_string()), LONG).await;
    }
    tokio::time::advance(LONG).await;
    for _ in 0..10 {
        peer.heartbeat(None).await;
    }
    assert_eq!(store.used_bytes(), 0);
}
