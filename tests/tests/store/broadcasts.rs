//! Numbered writes, epochs and namespaces.

use cache_core::store::Invalidation::{Evict, Purge};
use cache_core::store::{
    Event, Group, Guard, HeartbeatRequest, Key, Put, StoreErrorKind, Target, Token,
};
use futures_util::future::join_all;

use crate::matrix::Backend;
use crate::peer::{LONG, Peer, SHORT, key, load, record, tag};

contract!(
    everyone_hears_a_write_as_one_message,
    everyone_hears_the_same_unbroken_sequence,
    a_write_may_have_ten_thousand_targets,
    an_echo_reaches_its_sender_alone,
    the_first_epoch_is_told_once,
    clearing_the_namespace_keeps_the_epoch,
    a_flush_starts_a_new_epoch,
    a_write_after_a_flush_is_in_a_new_epoch,
    namespaces_share_nothing,
    a_closed_session_does_nothing,
);

fn epochs(peer: &Peer) -> Vec<u64> {
    let epoch = |event| match event {
        Event::Epoch(position) => Some(position.epoch),
        _ => None,
    };
    peer.events().into_iter().filter_map(epoch).collect()
}

async fn everyone_hears_a_write_as_one_message(backend: &Backend) {
    let (writer, other) = (backend.peer().await, backend.peer().await);
    let unclaimed = Put::new(key(1), Guard::Token(Token(1)), record("new"));
    let mut sent = vec![
        Evict(Target::Key(Key::new("größen:a%20b:\"7\""))),
        Purge(Target::Key(key(3))),
        Evict(Target::Group(Group::Cache("listings".into()))),
        Purge(Target::Group(tag("shelf:acme:2"))),
        Evict(Target::Group(tag(""))),
        Evict(Target::Namespace),
    ];
    let receipt = writer.write(vec![unclaimed], sent.clone()).await;
    sent.push(Evict(Target::Key(key(1))));
    for peer in [&writer, &other] {
        let (position, from, heard) = peer.writes().await.pop().unwrap();
        assert_eq!((position, from), (receipt.position, writer.id));
        assert_eq!(heard.len(), sent.len());
        assert!(sent.iter().all(|it| heard.contains(it)), "{heard:?}");
    }
}

async fn everyone_hears_the_same_unbroken_sequence(backend: &Backend) {
    let peers = [backend.peer().await, backend.peer().await];
    let start = peers[0].catch_up().await;
    let writers = (0..30).zip(peers.iter().cycle());
    let receipts = join_all(writers.map(|(id, peer)| peer.evict(Target::Key(key(id))))).await;

    let heard = peers[0].writes().await;
    assert_eq!(peers[1].writes().await, heard);
    for (count, (position, ..)) in (start.count + 1..).zip(&heard) {
        assert_eq!((position.epoch, position.count), (start.epoch, count));
    }
    for (id, receipt) in (0..).zip(receipts) {
        let (.., targets) = heard.iter().find(|it| it.0 == receipt.position).unwrap();
        // Writes that are ready together may share a message.
        assert!(targets.contains(&Evict(Target::Key(key(id)))));
    }
    assert_eq!(peers[1].catch_up().await, heard.last().unwrap().0);
}

async fn a_write_may_have_ten_thousand_targets(backend: &Backend) {
    let peer = backend.peer().await;
    peer.plant(&key(9_999), record("lamp")).await;
    let evicts = (0..10_000).map(|id| Evict(Target::Key(key(id))));
    peer.write(vec![], evicts.collect()).await;
    assert_eq!(peer.read(&key(9_999)).await, None);
    assert_eq!(peer.writes().await.pop().unwrap().2.len(), 10_000);
}

async fn an_echo_reaches_its_sender_alone(backend: &Backend) {
    let (sender, other) = (backend.peer().await, backend.peer().await);
    let request = HeartbeatRequest::new(u64::MAX, Some(LONG));
    let position = sender.catch_up().await;
    sender.session.heartbeat(request).await.unwrap();
    let echo = Event::Echo { request, position };
    sender.expect(echo.clone()).await;
    other.catch_up().await;
    assert!(!other.events().contains(&echo));
}

async fn the_first_epoch_is_told_once(backend: &Backend) {
    let a = backend.peer().await;
    let told = epochs(&a);
    assert_eq!(told, [a.catch_up().await.epoch]);
    assert_eq!(epochs(&a), told);
    let b = backend.peer().await;
    assert_eq!(epochs(&b), [a.catch_up().await.epoch]);
    assert_eq!(epochs(&b) != told, backend.lacks_identity);
}

async fn clearing_the_namespace_keeps_the_epoch(backend: &Backend) {
    let (writer, holder) = (backend.peer().await, backend.peer().await);
    let epoch = writer.catch_up().await.epoch;
    holder.heartbeat(Some(LONG)).await;
    let (told, before) = (epochs(&writer), writer.evict(Target::Namespace).await);
    writer.outwait(SHORT).await;
    let after = writer.evict(Target::Key(key(1))).await;
    assert_eq!((epochs(&writer), after.position.epoch), (told, epoch));
    assert!(after.position.count > before.position.count);
    assert!(after.epoch_age >= before.epoch_age.saturating_add(SHORT));
    assert_eq!(after.leases.len(), 1);
}

async fn a_flush_starts_a_new_epoch(backend: &Backend) {
    let peer = backend.peer().await;
    peer.plant(&key(1), record("lamp")).await;
    peer.take(&key(2), load(1)).await;
    peer.heartbeat(Some(LONG)).await;
    backend.flush();

    assert!(!peer.heartbeat(None).await.leases);
    let told = epochs(&peer);
    assert!(matches!(told[..], [old, new] if old != new), "{told:?}");
    assert_eq!(peer.read(&key(1)).await, None);
    assert!(!peer.fill(&key(2), 1, record("late")).await);
}

async fn a_write_after_a_flush_is_in_a_new_epoch(backend: &Backend) {
    let (writer, other) = (backend.peer().await, backend.peer().await);
    let old = writer.evict(Target::Key(key(1))).await.position;
    writer.outwait(SHORT * 5).await;
    let flushed = writer.time().await;
    backend.flush();
    let receipt = writer.evict(Target::Key(key(1))).await;
    assert_ne!(receipt.position.epoch, old.epoch);
    assert!(receipt.epoch_age <= writer.time().await.since(flushed) + SHORT);
    let heard = other.writes().await;
    assert!(heard.iter().any(|it| it.0 == receipt.position));
}

async fn namespaces_share_nothing(backend: &Backend) {
    let (shop, blog) = (backend.peer().await, backend.peer_in("blog").await);
    let lamp = shop.plant(&key(1), record("lamp")).await;
    let stamp = shop.stamp(&tag("shelf"), LONG).await;
    shop.take(&key(2), load(1)).await;
    shop.heartbeat(Some(LONG)).await;

    assert_eq!(blog.read(&key(1)).await, None);
    blog.take(&key(2), load(2)).await;
    assert!(!blog.heartbeat(None).await.leases);
    blog.evict(Target::Key(key(1))).await;
    blog.evict(Target::Group(tag("shelf"))).await;
    assert_eq!(blog.evict(Target::Namespace).await.leases, []);

    assert_eq!(shop.read(&key(1)).await, lamp);
    assert_eq!(shop.stamp(&tag("shelf"), LONG).await, stamp);
    assert_eq!(shop.writes().await, []);
}

async fn a_closed_session_does_nothing(backend: &Backend) {
    let (closed, other) = (backend.peer().await, backend.peer().await);
    closed.session.close().await;
    closed.session.close().await;
    let error = closed.session.claim(&key(1), load(1)).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Unavailable);
    other.take(&key(1), load(2)).await;

    other.evict(Target::Key(key(1))).await;
    other.catch_up().await;
    let written = |event: &Event| matches!(event, Event::Written { .. });
    assert!(!closed.events().iter().any(written));
}
