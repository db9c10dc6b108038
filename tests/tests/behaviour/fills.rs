//! When a caller waits for L2 to store what it has loaded.

use cache_core::{cacheable, with_info};
use cache_tests::rig::{Fleet, Gate, Hearing, Held, Instance, Op, eventually, start};
use cache_tests::run_on;
use tokio::task::yield_now;

run_on! {
    [memory, redis] the_last_running_load_waits_for_its_fill,
    [memory, redis] among_other_loads_neither_a_caller_nor_its_followers_wait,
    [memory, redis] an_evict_ends_the_sharing_of_a_value_that_is_not_stored_yet,
    [memory, redis] a_fill_that_is_refused_after_its_caller_has_gone_stays_out_of_l1,
    [memory, redis] with_info_waits_to_say_whether_the_value_was_stored,
    [memory, redis] nothing_is_made_from_a_value_whose_fill_may_still_be_refused,
    [memory, redis] a_shutdown_waits_for_the_fills,
}

/// Reads row 1 beside another load, and gives that load and the gate at which the fill stands.
async fn read_beside_a_load(a: &Instance) -> (Held<u64>, Gate) {
    let (other, fill) = (a.hold_read(9).await, a.tap.hold_request(Op::Fill));
    assert_eq!(a.read(1).await, 1);
    fill.reached().await;
    (other, fill)
}

async fn the_last_running_load_waits_for_its_fill(fleet: Fleet) {
    let a = fleet.join("").await;
    let fill = a.tap.hold_request(Op::Fill);
    let reader = start(a.read(1)).await;
    fill.reached().await;
    yield_now().await;
    assert!(!reader.is_finished());
    fill.open();
    reader.await.unwrap();
    assert_eq!(a.stats().l1_entries, 1);
}

async fn among_other_loads_neither_a_caller_nor_its_followers_wait(fleet: Fleet) {
    let a = fleet.join("").await;
    let (_other, fill) = (a.hold_read(9).await, a.tap.hold_request(Op::Fill));
    let leader = a.hold_read(1).await;
    let follower = start(a.read(1)).await;
    assert_eq!((leader.finish().await, follower.await.unwrap()), (1, 1));
    assert_eq!((a.read(1).await, fleet.origin.loads()), (1, 2));
    fill.open();
    eventually("L1 has it", async || a.stats().l1_entries == 1).await;
    assert_eq!(fleet.in_l2(1).await, Some(1));
}

async fn an_evict_ends_the_sharing_of_a_value_that_is_not_stored_yet(fleet: Fleet) {
    let a = fleet.join("").await;
    let (_other, fill) = read_beside_a_load(&a).await;
    a.update(1, 2).await;
    assert_eq!(a.read(1).await, 2);
    fill.open();
    eventually("it is refused", async || a.stats().refused_fills > 0).await;
    assert_eq!(a.read(1).await, 2);
}

async fn a_fill_that_is_refused_after_its_caller_has_gone_stays_out_of_l1(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    let (_other, fill) = read_beside_a_load(&a).await;
    a.tap.hear(Hearing::Lagging);
    b.update(1, 2).await;
    fill.open();
    eventually("it is refused", async || a.stats().refused_fills > 0).await;
    assert_eq!(a.read(1).await, 2);
}

async fn with_info_waits_to_say_whether_the_value_was_stored(fleet: Fleet) {
    let a = fleet.join("").await;
    let _other = a.hold_read(9).await;
    let read = with_info(a.read(1));
    let reader = a.tap.hold_request(Op::Fill).stop(read).await;
    assert!(reader.finish().await.1.unwrap().is_stored());
}

async fn nothing_is_made_from_a_value_whose_fill_may_still_be_refused(fleet: Fleet) {
    #[cacheable(cache = "pages", key = 1, manager = on.caches)]
    async fn page(on: Instance, begun: Gate) -> u64 {
        // A load's first read waits for a heartbeat. The next one joins its flight at once.
        on.peek(2).await;
        let row = start(cache_core::inherit(on.read(1))).await;
        begun.open();
        row.await.unwrap()
    }

    let [a, b] = fleet.join_all("").await;
    let (_other, fill) = read_beside_a_load(&a).await;
    let begun = Gate::default();
    let reader = tokio::spawn(page(a.clone(), begun.clone()));
    begun.pass().await;
    // The row's slot loses its claim, and no message tells of it.
    a.tap.hear(Hearing::MissesOneWrite);
    b.update(1, 2).await;
    fill.open();
    reader.await.unwrap();
    assert_eq!(page(a, begun).await, 2);
}

async fn a_shutdown_waits_for_the_fills(fleet: Fleet) {
    let a = fleet.join("").await;
    let (_other, fill) = read_beside_a_load(&a).await;
    let caches = a.caches.clone();
    let shutdown = start(async move { caches.shutdown().await }).await;
    yield_now().await;
    assert!(!shutdown.is_finished());
    fill.open();
    shutdown.await.unwrap();
    assert_eq!(fleet.in_l2(1).await, Some(1));
}
