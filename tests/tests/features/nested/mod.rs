//! `follow_nested`: a value is never staler than the cached reads of its load.

mod circles;
mod inputs;
mod limits;
mod races;
mod reach;
mod settings;
mod strict;

use cache_core::{Level, cacheable, with_info};
use cache_tests::rig::{Fleet, Instance};

const FOLLOW: &str = "jitter = 0.0\nmax_wait = '1h'";

/// Row 0 does not exist until its version is 2.
#[cacheable(cache = "roles", key = id, tags = [("team", id % 2)], manager = on.caches)]
async fn role(on: &Instance, id: u64) -> Option<u64> {
    Some(on.origin.load(id)).filter(|&version| id != 0 || version > 1)
}

#[cacheable(cache = "can", key = id, manager = on.caches)]
async fn can(on: &Instance, id: u64) -> u64 {
    role(on, id).await.unwrap_or(0)
}

/// An entry of `can` with any body.
#[cacheable(cache = "can", key = id, manager = on.caches)]
async fn can_with(on: &Instance, id: u64, body: impl Future<Output = u64>) -> u64 {
    body.await
}

#[cacheable(cache = "pages", key = id, manager = on.caches)]
async fn page(on: &Instance, id: u64) -> u64 {
    can(on, id).await
}

/// Commits version 2 of a role, and evicts only that.
async fn revoke(on: &Instance, id: u64) {
    on.origin.commit(id, 2);
    on.caches.invalidate().key("roles", &id).await;
}

async fn answered(read: impl Future<Output = u64>) -> (u64, Level) {
    let (value, info) = with_info(read).await;
    (value, info.unwrap().level())
}

/// What a new instance finds in `cache`.
async fn in_l2(fleet: &Fleet, cache: &str, id: u64) -> Option<u64> {
    let visitor = fleet.join("").await;
    let found = visitor.caches.cache(cache).get(&id).await;
    visitor.caches.shutdown().await;
    found
}
