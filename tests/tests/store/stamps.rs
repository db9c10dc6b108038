//! The stamps of caches and tags.

use std::collections::HashSet;

use cache_core::store::{Group, Target};

use crate::matrix::Backend;
use crate::peer::{LONG, SHORT, tag};

contract!(
    the_fleet_agrees_on_stamps_in_the_order_asked,
    a_cache_and_a_tag_of_one_name_have_two_stamps,
    a_stamp_never_gets_an_old_id_back,
    a_stamp_lasts_for_the_longest_ttl_asked,
    clearing_the_namespace_replaces_every_stamp,
    a_purge_raises_the_revision_and_keeps_the_id,
    a_purge_creates_no_stamp,
);

async fn the_fleet_agrees_on_stamps_in_the_order_asked(backend: &Backend) {
    let (a, b) = (backend.peer().await, backend.peer().await);
    let mut groups: Vec<_> = (0..20).map(|n| tag(&format!("shelf:{n}"))).collect();
    let mut stamps = a.session.stamps(&groups, LONG).await.unwrap();
    assert_eq!(stamps.len(), 20);
    assert!(stamps.iter().all(|stamp| stamp.revision == 0));
    groups.reverse();
    stamps.reverse();
    assert_eq!(b.session.stamps(&groups, LONG).await.unwrap(), stamps);
}

async fn a_cache_and_a_tag_of_one_name_have_two_stamps(backend: &Backend) {
    let peer = backend.peer().await;
    let (cache, tag) = (Group::Cache("shelf".into()), tag("shelf"));
    let of_cache = peer.stamp(&cache, LONG).await;
    let of_tag = peer.stamp(&tag, LONG).await;
    peer.evict(Target::Group(cache.clone())).await;
    assert_ne!(peer.stamp(&cache, LONG).await.id, of_cache.id);
    assert_eq!(peer.stamp(&tag, LONG).await, of_tag);
}

async fn a_stamp_never_gets_an_old_id_back(backend: &Backend) {
    let (peer, shelf) = (backend.peer().await, tag("shelf"));
    let mut ids = HashSet::new();
    for round in 0..12 {
        assert!(ids.insert(peer.stamp(&shelf, SHORT).await.id), "{round}");
        match round % 3 {
            0 => _ = peer.evict(Target::Group(shelf.clone())).await,
            1 => peer.outwait(SHORT).await,
            _ => {
                backend.flush();
                peer.heartbeat(None).await;
            }
        }
    }
}

async fn a_stamp_lasts_for_the_longest_ttl_asked(backend: &Backend) {
    let peer = backend.peer().await;
    let long_first = peer.stamp(&tag("a"), LONG).await;
    peer.stamp(&tag("a"), SHORT).await;
    peer.stamp(&tag("b"), SHORT).await;
    let long_last = peer.stamp(&tag("b"), LONG).await;
    peer.outwait(SHORT * 3).await;
    assert_eq!(peer.stamp(&tag("a"), SHORT).await, long_first);
    assert_eq!(peer.stamp(&tag("b"), SHORT).await, long_last);
}

async fn clearing_the_namespace_replaces_every_stamp(backend: &Backend) {
    let peer = backend.peer().await;
    let groups = [Group::Cache("products".into()), tag("shelf")];
    let stamps = async || peer.session.stamps(&groups, LONG).await.unwrap();
    let first = stamps().await;
    peer.evict(Target::Namespace).await;
    let second = stamps().await;
    peer.purge(Target::Namespace).await;
    let third = stamps().await;
    for group in 0..groups.len() {
        let ids = HashSet::from([first[group].id, second[group].id, third[group].id]);
        assert_eq!(ids.len(), 3);
    }
    assert_eq!(stamps().await, third);
}

async fn a_purge_raises_the_revision_and_keeps_the_id(backend: &Backend) {
    let (peer, shelf) = (backend.peer().await, tag("shelf"));
    let mut earlier = peer.stamp(&shelf, LONG).await;
    for _ in 0..2 {
        let before = peer.time().await;
        peer.outwait(SHORT).await;
        peer.purge(Target::Group(shelf.clone())).await;
        peer.outwait(SHORT).await;
        let stamp = peer.stamp(&shelf, LONG).await;
        assert_eq!(stamp.id, earlier.id);
        assert!(stamp.revision > earlier.revision);
        assert!((before..peer.time().await).contains(&stamp.purged_at));
        earlier = stamp;
    }
}

async fn a_purge_creates_no_stamp(backend: &Backend) {
    let peer = backend.peer().await;
    peer.purge(Target::Group(tag("shelf"))).await;
    assert_eq!(peer.stamp(&tag("shelf"), LONG).await.revision, 0);
}
