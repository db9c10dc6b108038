//! Claims, fills and what happens to them.

use bytes::Bytes;
use cache_core::store::{
    Claim, Claimed, Event, Intent, Maintenance, Record, Stored, Target, Token,
};
use futures_util::future::join_all;

use crate::matrix::Backend;
use crate::peer::{LONG, SHORT, key, lasting, load, load_over, put, record};

contract!(
    a_claim_is_not_an_entry,
    a_fill_is_read_by_the_fleet,
    the_start_of_an_entry_is_read_beside_any_claim,
    any_bytes_come_back_as_they_went_in,
    one_of_many_loads_gets_the_claim,
    a_repeated_claim_is_granted_again,
    a_load_finds_an_entry_that_it_has_not_seen,
    a_load_may_replace_the_entry_that_it_saw,
    an_unseen_entry_comes_before_any_claim,
    a_load_on_other_stamps_displaces_the_claim,
    a_put_displaces_a_load_and_keeps_the_entry,
    a_fill_needs_its_token_and_uses_it_up,
    an_evict_removes_entry_and_claim_together,
    only_the_holder_releases_a_claim,
    a_lapsed_claim_can_be_displaced,
    loads_that_find_a_lapsed_claim_together_wait_for_the_one_that_displaces_it,
    a_lapsed_claim_still_fills_if_nobody_came,
    only_the_holder_renews_a_claim,
    a_renewal_revives_no_evicted_claim,
    a_released_entry_keeps_its_expiry,
    a_fill_sets_the_expiry_anew,
    a_claim_outlives_the_entry_beside_it,
    waiters_hear_of_a_fill_and_of_a_release,
    a_fill_that_nobody_waits_for_is_silent,
    a_purge_marks_the_entry_once_and_removes_the_claim,
    a_purge_creates_nothing_and_extends_nothing,
);

async fn a_claim_is_not_an_entry(backend: &Backend) {
    let peer = backend.peer().await;
    assert_eq!(peer.read(&key(1)).await, None);
    peer.take(&key(1), load(1)).await;
    assert_eq!(peer.read(&key(1)).await, None);
}

async fn the_start_of_an_entry_is_read_beside_any_claim(backend: &Backend) {
    let peer = backend.peer().await;
    let start = async || peer.session.read(&key(1), Some(4)).await.unwrap();
    assert_eq!(start().await, None);
    peer.plant(&key(1), record("lampshade")).await;
    assert!(start().await.unwrap().bytes.starts_with(b"lamp"));
    peer.take(&key(1), put(2)).await;
    assert!(start().await.unwrap().bytes.starts_with(b"lamp"));
}

async fn a_fill_is_read_by_the_fleet(backend: &Backend) {
    let (a, b) = (backend.peer().await, backend.peer().await);
    a.plant(&key(1), record("lamp")).await;
    let lamp = Stored::new("lamp".into(), None);
    assert_eq!(b.read(&key(1)).await, Some(lamp));
    assert_eq!(b.read(&key(2)).await, None);
}

async fn any_bytes_come_back_as_they_went_in(backend: &Backend) {
    let peer = backend.peer().await;
    let bytes: Bytes = (0..=u8::MAX).cycle().skip(255).take(100_000).collect();
    let stored = peer.plant(&key(1), Record::new(bytes.clone(), LONG)).await;
    assert_eq!(stored, Some(Stored::new(bytes, None)));
    peer.take(&key(1), load_over(1, stored.as_ref())).await;
    assert_eq!(peer.read(&key(1)).await, stored);
}

async fn one_of_many_loads_gets_the_claim(backend: &Backend) {
    let peers = [backend.peer().await, backend.peer().await];
    let slot = key(1);
    let askers = (1..=20).zip(peers.iter().cycle());
    let answers = join_all(askers.map(|(token, peer)| peer.claim(&slot, load(token)))).await;
    let granted = |(_, answer): &(u64, &Claimed)| **answer == Claimed::Granted;
    let (winner, _) = (1..).zip(&answers).find(granted).unwrap();
    let waiting = Claimed::Loading(Token(winner));
    assert_eq!(answers.iter().filter(|it| **it == waiting).count(), 19);
}

async fn a_repeated_claim_is_granted_again(backend: &Backend) {
    let peer = backend.peer().await;
    peer.take(&key(1), load(1)).await;
    peer.take(&key(1), load(1)).await;
}

async fn a_load_finds_an_entry_that_it_has_not_seen(backend: &Backend) {
    let peer = backend.peer().await;
    let found = Claimed::Found(peer.plant(&key(1), record("lamp")).await.unwrap());
    assert_eq!(peer.claim(&key(1), load(1)).await, found);
    let other = Stored::new("desk".into(), None);
    assert_eq!(peer.claim(&key(1), load_over(1, Some(&other))).await, found);
    assert!(!peer.fill(&key(1), 1, record("desk")).await);
}

async fn a_load_may_replace_the_entry_that_it_saw(backend: &Backend) {
    let peer = backend.peer().await;
    let seen = peer.plant(&key(1), record("a lamp with a long name")).await;
    peer.take(&key(1), load_over(1, seen.as_ref())).await;
    assert_eq!(peer.read(&key(1)).await, seen);
    let second = peer.claim(&key(1), load_over(2, seen.as_ref())).await;
    assert_eq!(second, Claimed::Loading(Token(1)));
    assert!(peer.fill(&key(1), 1, record("desk")).await);
    assert_eq!(peer.text(&key(1)).await.unwrap(), "desk");
}

async fn an_unseen_entry_comes_before_any_claim(backend: &Backend) {
    let peer = backend.peer().await;
    let stored = peer.plant(&key(1), record("lamp")).await.unwrap();
    peer.take(&key(1), put(1)).await;
    assert_eq!(peer.claim(&key(1), load(2)).await, Claimed::Found(stored));
}

async fn a_load_on_other_stamps_displaces_the_claim(backend: &Backend) {
    let peer = backend.peer().await;
    let on = |token, basis| Claim::new(Token(token), LONG, Intent::Load { seen: None, basis });
    peer.take(&key(1), on(1, u64::MAX)).await;
    peer.take(&key(1), on(2, u64::MAX - 1)).await;
    assert!(!peer.fill(&key(1), 1, record("old")).await);
    assert!(peer.fill(&key(1), 2, record("new")).await);
}

async fn a_put_displaces_a_load_and_keeps_the_entry(backend: &Backend) {
    let peer = backend.peer().await;
    let seen = peer.plant(&key(1), record("lamp")).await;
    peer.take(&key(1), load_over(1, seen.as_ref())).await;
    peer.take(&key(1), put(2)).await;
    assert!(!peer.fill(&key(1), 1, record("old")).await);
    assert_eq!(peer.read(&key(1)).await, seen);
    let next = peer.claim(&key(1), load_over(3, seen.as_ref())).await;
    assert_eq!(next, Claimed::Writing);
}

async fn a_fill_needs_its_token_and_uses_it_up(backend: &Backend) {
    let peer = backend.peer().await;
    assert!(!peer.fill(&key(1), u64::MAX, record("unclaimed")).await);
    peer.take(&key(1), load(u64::MAX)).await;
    assert!(!peer.fill(&key(1), u64::MAX - 1, record("foreign")).await);
    assert!(peer.fill(&key(1), u64::MAX, record("lamp")).await);
    assert!(!peer.fill(&key(1), u64::MAX, record("again")).await);
    assert_eq!(peer.text(&key(1)).await.unwrap(), "lamp");
}

async fn an_evict_removes_entry_and_claim_together(backend: &Backend) {
    let (reader, writer) = (backend.peer().await, backend.peer().await);
    let seen = reader.plant(&key(1), record("lamp")).await;
    let neighbour = reader.plant(&key(2), record("desk")).await;
    reader.take(&key(1), load_over(1, seen.as_ref())).await;
    writer.evict(Target::Key(key(1))).await;
    assert!(!reader.fill(&key(1), 1, record("late")).await);
    assert_eq!(reader.read(&key(1)).await, None);
    assert_eq!(reader.read(&key(2)).await, neighbour);
}

async fn only_the_holder_releases_a_claim(backend: &Backend) {
    let peer = backend.peer().await;
    peer.take(&key(1), load(1)).await;
    peer.release(&key(1), 2).await;
    let held = Claimed::Loading(Token(1));
    assert_eq!(peer.claim(&key(1), load(2)).await, held);
    peer.release(&key(1), 1).await;
    assert!(!peer.fill(&key(1), 1, record("late")).await);
    peer.take(&key(1), load(2)).await;
}

async fn a_lapsed_claim_can_be_displaced(backend: &Backend) {
    let peer = backend.peer().await;
    peer.take(&key(1), lasting(SHORT, load(1))).await;
    peer.take(&key(2), lasting(SHORT, put(1))).await;
    peer.outwait(SHORT).await;
    peer.take(&key(1), load(2)).await;
    peer.take(&key(2), load(2)).await;
    assert!(!peer.fill(&key(1), 1, record("late")).await);
}

async fn loads_that_find_a_lapsed_claim_together_wait_for_the_one_that_displaces_it(
    backend: &Backend,
) {
    let (peer, slot) = (backend.peer().await, key(1));
    peer.take(&slot, lasting(SHORT, load(1))).await;
    peer.outwait(SHORT).await;
    // The first request goes alone, and the two after it share a script.
    let (_, a, b) = tokio::join!(
        peer.read(&slot),
        peer.claim(&slot, load(2)),
        peer.claim(&slot, load(3))
    );
    let waits_for = |token| Claimed::Loading(Token(token));
    let answers = [a, b];
    assert!(
        answers == [Claimed::Granted, waits_for(2)] || answers == [waits_for(3), Claimed::Granted],
        "{answers:?}"
    );
}

async fn a_lapsed_claim_still_fills_if_nobody_came(backend: &Backend) {
    let peer = backend.peer().await;
    peer.take(&key(1), lasting(SHORT, load(1))).await;
    peer.outwait(SHORT).await;
    assert!(peer.fill(&key(1), 1, record("slow")).await);
}

async fn only_the_holder_renews_a_claim(backend: &Backend) {
    let peer = backend.peer().await;
    for (slot, token) in [(key(1), Token(1)), (key(2), Token(9))] {
        peer.take(&slot, lasting(SHORT, load(1))).await;
        peer.session
            .maintain(&Maintenance::Renew(slot.clone(), token, LONG))
            .await
            .unwrap();
    }
    peer.outwait(SHORT).await;
    let held = Claimed::Loading(Token(1));
    assert_eq!(peer.claim(&key(1), load(2)).await, held);
    peer.take(&key(2), load(2)).await;
}

async fn a_renewal_revives_no_evicted_claim(backend: &Backend) {
    let peer = backend.peer().await;
    peer.take(&key(1), load(1)).await;
    peer.evict(Target::Key(key(1))).await;
    peer.session
        .maintain(&Maintenance::Renew(key(1), Token(1), LONG))
        .await
        .unwrap();
    assert!(!peer.fill(&key(1), 1, record("late")).await);
}

async fn a_released_entry_keeps_its_expiry(backend: &Backend) {
    let peer = backend.peer().await;
    let lasting = peer.plant(&key(1), record("lamp")).await;
    let brief = Record::new("desk".into(), SHORT * 10);
    peer.plant(&key(2), brief).await;
    for slot in [key(1), key(2)] {
        peer.take(&slot, put(1)).await;
        peer.release(&slot, 1).await;
    }
    peer.outwait(SHORT * 10).await;
    assert_eq!(peer.read(&key(1)).await, lasting);
    assert_eq!(peer.read(&key(2)).await, None);
}

async fn a_fill_sets_the_expiry_anew(backend: &Backend) {
    let peer = backend.peer().await;
    let seen = peer.plant(&key(1), record("lamp")).await;
    peer.take(&key(1), load_over(1, seen.as_ref())).await;
    let brief = Record::new("desk".into(), SHORT);
    assert!(peer.fill(&key(1), 1, brief).await);
    peer.outwait(SHORT).await;
    assert_eq!(peer.read(&key(1)).await, None);
}

async fn a_claim_outlives_the_entry_beside_it(backend: &Backend) {
    let peer = backend.peer().await;
    let brief = Record::new("lamp".into(), SHORT * 10);
    let seen = peer.plant(&key(1), brief).await;
    peer.take(&key(1), load_over(1, seen.as_ref())).await;
    peer.outwait(SHORT * 10).await;
    assert!(peer.fill(&key(1), 1, record("desk")).await);
}

async fn waiters_hear_of_a_fill_and_of_a_release(backend: &Backend) {
    let (holder, waiter) = (backend.peer().await, backend.peer().await);
    for slot in [key(1), key(2)] {
        holder.take(&slot, load(1)).await;
        waiter.claim(&slot, load(2)).await;
        holder
            .session
            .maintain(&Maintenance::Renew(slot.clone(), Token(1), LONG))
            .await
            .unwrap();
    }
    for (token, is_stored) in [(1, true), (3, false)] {
        holder.fill(&key(1), token, record("lamp")).await;
        let loaded = |event: &Event| match event {
            Event::Loaded(it) if it.token == Token(token) => Some(it.clone()),
            _ => None,
        };
        let handover = waiter.hear(loaded).await;
        assert_eq!((handover.key, handover.is_stored), (key(1), is_stored));
        assert_eq!(handover.entry.bytes, "lamp");
    }
    holder.release(&key(2), 1).await;
    waiter.expect(Event::Settled(key(2))).await;
}

async fn a_fill_that_nobody_waits_for_is_silent(backend: &Backend) {
    let (holder, other) = (backend.peer().await, backend.peer().await);
    holder.plant(&key(1), record("lamp")).await;
    assert_eq!(other.writes().await, []);
    let ends_a_wait = |it: &Event| matches!(it, Event::Settled(_) | Event::Loaded(_));
    assert!(!other.events().iter().any(ends_a_wait));
}

async fn a_purge_marks_the_entry_once_and_removes_the_claim(backend: &Backend) {
    let peer = backend.peer().await;
    let seen = peer.plant(&key(1), record("lamp")).await;
    peer.take(&key(1), load_over(1, seen.as_ref())).await;
    let before = peer.time().await;
    peer.outwait(SHORT).await;
    peer.purge(Target::Key(key(1))).await;
    assert!(!peer.fill(&key(1), 1, record("late")).await);

    let purged = peer.read(&key(1)).await.unwrap();
    peer.outwait(SHORT).await;
    assert_eq!(purged.bytes, "lamp");
    assert!((before..peer.time().await).contains(&purged.purged_at.unwrap()));
    peer.purge(Target::Key(key(1))).await;
    peer.take(&key(1), load_over(2, Some(&purged))).await;
    assert_eq!(peer.read(&key(1)).await, Some(purged));

    assert!(peer.fill(&key(1), 2, record("desk")).await);
    assert_eq!(peer.read(&key(1)).await.unwrap().purged_at, None);
}

async fn a_purge_creates_nothing_and_extends_nothing(backend: &Backend) {
    let peer = backend.peer().await;
    let brief = Record::new("lamp".into(), SHORT * 10);
    peer.plant(&key(1), brief).await;
    peer.purge(Target::Key(key(1))).await;
    peer.purge(Target::Key(key(2))).await;
    assert_eq!(peer.read(&key(2)).await, None);
    peer.outwait(SHORT * 10).await;
    assert_eq!(peer.read(&key(1)).await, None);
}
