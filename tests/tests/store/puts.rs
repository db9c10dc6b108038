//! Puts and their guards.

use cache_core::store::{Guard, Invalidation, Put, Record, Stored, Target, Token};

use crate::matrix::Backend;
use crate::peer::{LONG, SHORT, key, lasting, load, put, record};

contract!(
    a_put_stores_under_its_claim,
    a_put_stores_under_its_lapsed_claim,
    crossed_puts_leave_a_miss,
    a_repeated_put_evicts,
    a_put_before_its_deadline_replaces_the_whole_slot,
    a_put_after_its_deadline_evicts,
    a_put_expires,
    each_put_of_a_write_has_its_own_answer,
);

async fn a_put_stores_under_its_claim(backend: &Backend) {
    let peer = backend.peer().await;
    peer.plant(&key(1), record("old")).await;
    peer.purge(Target::Key(key(1))).await;
    peer.take(&key(1), put(1)).await;
    let guard = Guard::Token(Token(1));
    assert!(peer.put(&key(1), guard, record("new")).await);
    let new = Stored::new("new".into(), None);
    assert_eq!(peer.read(&key(1)).await, Some(new));
}

async fn a_put_stores_under_its_lapsed_claim(backend: &Backend) {
    let peer = backend.peer().await;
    peer.take(&key(1), lasting(SHORT, put(1))).await;
    peer.outwait(SHORT).await;
    let guard = Guard::Token(Token(1));
    assert!(peer.put(&key(1), guard, record("slow")).await);
}

async fn crossed_puts_leave_a_miss(backend: &Backend) {
    let (a, b) = (backend.peer().await, backend.peer().await);
    let (first, second) = (Guard::Token(Token(1)), Guard::Token(Token(2)));
    for slot in [key(1), key(2)] {
        a.take(&slot, put(1)).await;
        b.take(&slot, put(2)).await;
    }
    assert!(!a.put(&key(1), first, record("a")).await);
    assert!(!b.put(&key(1), second, record("b")).await);
    assert_eq!(a.read(&key(1)).await, None);

    assert!(b.put(&key(2), second, record("b")).await);
    assert!(!a.put(&key(2), first, record("a")).await);
    assert_eq!(a.read(&key(2)).await, None);
}

async fn a_repeated_put_evicts(backend: &Backend) {
    let peer = backend.peer().await;
    peer.take(&key(1), put(1)).await;
    let guard = Guard::Token(Token(1));
    assert!(peer.put(&key(1), guard, record("new")).await);
    assert!(!peer.put(&key(1), guard, record("new")).await);
    assert_eq!(peer.read(&key(1)).await, None);
}

async fn a_put_before_its_deadline_replaces_the_whole_slot(backend: &Backend) {
    let peer = backend.peer().await;
    peer.take(&key(1), load(1)).await;
    let guard = Guard::Before(peer.time().await + LONG);
    assert!(peer.put(&key(1), guard, record("new")).await);
    assert!(!peer.fill(&key(1), 1, record("late")).await);
    assert_eq!(peer.text(&key(1)).await.unwrap(), "new");
}

async fn a_put_after_its_deadline_evicts(backend: &Backend) {
    let peer = backend.peer().await;
    peer.plant(&key(1), record("old")).await;
    let guard = Guard::Before(peer.time().await + SHORT);
    peer.outwait(SHORT).await;
    assert!(!peer.put(&key(1), guard, record("late")).await);
    assert_eq!(peer.read(&key(1)).await, None);
}

async fn a_put_expires(backend: &Backend) {
    let peer = backend.peer().await;
    let guard = Guard::Before(peer.time().await + LONG);
    let brief = Record::new("new".into(), SHORT);
    assert!(peer.put(&key(1), guard, brief).await);
    peer.outwait(SHORT).await;
    assert_eq!(peer.read(&key(1)).await, None);
}

async fn each_put_of_a_write_has_its_own_answer(backend: &Backend) {
    let peer = backend.peer().await;
    peer.take(&key(1), put(1)).await;
    peer.take(&key(3), put(3)).await;
    peer.plant(&key(4), record("old")).await;
    let guarded = |id| Put::new(key(id), Guard::Token(Token(id.into())), record("new"));
    let evict = Invalidation::Evict(Target::Key(key(4)));
    let receipt = peer.write([1, 2, 3].map(guarded).into(), vec![evict]).await;
    assert_eq!(receipt.stored, [true, false, true]);
    for (id, stored) in [(1, true), (2, false), (3, true), (4, false)] {
        assert_eq!(peer.read(&key(id)).await.is_some(), stored, "slot {id}");
    }
}
