//! The attributes on plain functions. Time is not paused here, since threads take part.

mod in_async_code;
mod off_runtime;
mod without_async;

use std::sync::mpsc;

use cache_core::{cache_evict, cache_put, cacheable};
use cache_tests::rig::{Answer, Fleet, Gate, Instance, seconds};
use tokio::task::{JoinHandle, spawn_blocking};

/// Turns each `async fn(Fleet)` into a test on a `MemoryStore` and one on Redis, each on a
/// single-threaded runtime.
macro_rules! on_both_stores {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            use cache_tests::rig::{Fleet, in_time};

            #[tokio::test]
            async fn memory() {
                in_time(Box::pin(super::$case(crate::blocking::memory_fleet()))).await;
            }

            #[tokio::test]
            async fn redis() {
                in_time(Box::pin(super::$case(Fleet::redis()))).await;
            }
        }
    )+};
}
use on_both_stores;

/// No test waits this out, so a call that would need it to hangs the test.
const ENDLESS_WAIT: &str = "max_wait = '1h'";

/// A loaded machine does not pass for an outage.
fn memory_fleet() -> Fleet {
    let mut fleet = Fleet::memory();
    fleet.set_store_timeout(seconds(20));
    fleet
}

#[cacheable(cache = "rows", key = id, manager = on.caches)]
fn read_with(on: &Instance, id: u64, body: impl FnOnce() -> Answer) -> Answer {
    body()
}

fn read(on: &Instance, id: u64) -> u64 {
    let row = read_with(on, id, || Ok(Some(on.origin.load(id))));
    row.unwrap().unwrap()
}

#[cache_put(cache = "rows", key = id, manager = on.caches)]
fn save(on: &Instance, id: u64, version: u64) -> u64 {
    on.origin.commit(id, version);
    version
}

#[cache_evict(cache = "rows", key = id, manager = on.caches)]
fn evict_with<T>(on: &Instance, id: u64, body: impl FnOnce() -> T) -> T {
    body()
}

fn update(on: &Instance, id: u64, version: u64) {
    evict_with(on, id, || on.origin.commit(id, version));
}

/// Starts `work` in `spawn_blocking`.
fn start<T: Send + 'static>(
    on: &Instance,
    work: impl FnOnce(&Instance) -> T + Send + 'static,
) -> JoinHandle<T> {
    let on = on.clone();
    spawn_blocking(move || work(&on))
}

async fn off<T: Send + 'static>(
    on: &Instance,
    work: impl FnOnce(&Instance) -> T + Send + 'static,
) -> T {
    start(on, work).await.unwrap()
}

/// Starts a read off the runtime, and holds its load after it has read the origin. Dropping the sender
/// lets it go on to `then`.
async fn hold_read(
    on: &Instance,
    id: u64,
    then: fn(u64) -> Answer,
) -> (mpsc::Sender<()>, JoinHandle<Answer>) {
    let ((release, released), loading) = (mpsc::channel(), Gate::default());
    let reached = loading.clone();
    let read = start(on, move |on| {
        read_with(on, id, || {
            let version = on.origin.load(id);
            reached.open();
            _ = released.recv();
            then(version)
        })
    });
    loading.pass().await;
    (release, read)
}
