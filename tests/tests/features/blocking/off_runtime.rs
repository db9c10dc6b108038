//! In `spawn_blocking` and on other threads, a call has both levels and every promise.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::thread;

use cache_core::{Inherited, cache_evict, cache_put, cacheable, transaction_blocking};
use cache_tests::rig::{Failure, Fault, Fleet, Instance, Op, eventually, millis, seconds};
use tokio::runtime::{Builder, Handle};
use tokio::task::block_in_place;

use super::{
    ENDLESS_WAIT, evict_with, hold_read, memory_fleet, off, on_both_stores, read, read_with, save,
    start, update,
};

on_both_stores! {
    plain_and_async_functions_share_both_levels,
    threads_without_a_runtime_make_one_load_in_the_fleet,
    an_async_call_follows_a_plain_leader,
    a_plain_call_follows_an_async_leader,
    a_load_that_a_write_has_passed_is_not_stored,
    a_panic_reaches_its_caller_and_frees_the_key,
    a_write_that_panics_evicts,
    a_tag_reaches_the_entries_of_both_kinds,
    a_nested_read_is_followed_across_threads,
    a_batch_loads_only_what_no_level_has,
    a_transaction_holds_its_puts_until_the_commit,
    a_strict_write_is_in_force_everywhere_when_it_returns,
}

async fn plain_and_async_functions_share_both_levels(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    assert_eq!(off(&a, |a| read(a, 1)).await, 1);
    assert_eq!((a.read(1).await, b.read(1).await), (1, 1));
    assert_eq!(a.read(2).await, 1);
    assert_eq!(off(&b, |b| read(b, 2)).await, 1);

    off(&a, |a| save(a, 1, 2)).await;
    b.hears(&a).await;
    assert_eq!(b.read(1).await, 2);
    assert_eq!(fleet.origin.loads(), 2);

    off(&a, |a| update(a, 2, 3)).await;
    assert_eq!(fleet.in_l2(2).await, None);
    b.hears(&a).await;
    assert_eq!(off(&b, |b| read(b, 2)).await, 3);
}

async fn threads_without_a_runtime_make_one_load_in_the_fleet(fleet: Fleet) {
    let instances: [_; 2] = fleet.join_all(ENDLESS_WAIT).await;
    let pool = move || {
        let ready = Barrier::new(8);
        thread::scope(|pool| {
            for on in instances.iter().cycle().take(8) {
                pool.spawn(|| {
                    assert!(Handle::try_current().is_err());
                    ready.wait();
                    (0..20).for_each(|id| assert_eq!(read(on, id), 1));
                });
            }
        });
    };
    tokio::task::spawn_blocking(pool).await.unwrap();
    assert_eq!(fleet.origin.loads(), 20);
}

async fn an_async_call_follows_a_plain_leader(fleet: Fleet) {
    let a = fleet.join(ENDLESS_WAIT).await;
    let (release, leader) = hold_read(&a, 1, |it| Ok(Some(it))).await;
    let follower = a.start_reads(1, 1).await.remove(0);
    drop(release);
    assert_eq!(
        (leader.await.unwrap(), follower.await.unwrap()),
        (Ok(Some(1)), 1)
    );
    assert_eq!(fleet.origin.loads(), 1);
}

async fn a_plain_call_follows_an_async_leader(fleet: Fleet) {
    let [a, b] = fleet.join_all(ENDLESS_WAIT).await;
    let leader = a.hold_read(1).await;
    let followers = [&a, &b].map(|on| start(on, |on| read(on, 1)));
    eventually("b finds the claim", async || b.tap.count(Op::Claim) > 0).await;
    leader.finish().await;
    for follower in followers {
        assert_eq!(follower.await.unwrap(), 1);
    }
    assert_eq!(fleet.origin.loads(), 1);
}

async fn a_load_that_a_write_has_passed_is_not_stored(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    let (release, slow) = hold_read(&a, 1, |it| Ok(Some(it))).await;
    off(&b, |b| update(b, 1, 2)).await;
    drop(release);
    assert_eq!(slow.await.unwrap(), Ok(Some(1)));
    assert_eq!((a.peek(1).await, fleet.in_l2(1).await), (None, None));
}

async fn a_panic_reaches_its_caller_and_frees_the_key(fleet: Fleet) {
    let a = fleet.join(ENDLESS_WAIT).await;
    let (release, leader) = hold_read(&a, 1, |_| panic!("the body fails")).await;
    let follower = a.start_reads(1, 1).await.remove(0);
    drop(release);
    let panic = leader.await.unwrap_err().into_panic();
    assert_eq!(panic.downcast_ref(), Some(&"the body fails"));
    assert_eq!(follower.await.unwrap(), 1);
    assert_eq!(a.stats().load_errors, 1);
}

async fn a_write_that_panics_evicts(fleet: Fleet) {
    let a = fleet.join("").await;
    a.read(1).await;
    let after_panic = off(&a, |a| {
        let write = || {
            a.origin.commit(1, 2);
            panic!("the body fails")
        };
        catch_unwind(AssertUnwindSafe(|| evict_with::<()>(a, 1, write))).unwrap_err();
        read(a, 1)
    });
    assert_eq!(after_panic.await, 2);
    a.recovers().await;
    assert_ne!(fleet.in_l2(1).await, Some(1));
}

async fn a_tag_reaches_the_entries_of_both_kinds(fleet: Fleet) {
    #[cacheable(cache = "plain", key = id, tags = ["shelf"], manager = on.caches)]
    fn plain(on: &Instance, id: u64) -> u64 {
        on.origin.load(id)
    }

    #[cacheable(cache = "awaited", key = id, tags = |_| ["shelf"], manager = on.caches)]
    async fn awaited(on: &Instance, id: u64) -> u64 {
        on.origin.load(id)
    }

    #[cache_evict(tags = ["shelf"], manager = on.caches)]
    fn restock(on: &Instance, version: u64) {
        on.origin.commit(1, version);
    }

    let [a, b] = fleet.join_all("").await;
    let both = async || (off(&a, |a| plain(a, 1)).await, awaited(&a, 1).await);
    assert_eq!((both().await, both().await), ((1, 1), (1, 1)));
    assert_eq!(fleet.origin.loads(), 2);
    off(&b, |b| restock(b, 2)).await;
    a.hears(&b).await;
    assert_eq!(both().await, (2, 2));
}

async fn a_nested_read_is_followed_across_threads(fleet: Fleet) {
    #[cacheable(cache = "sums", key = 0, manager = on.caches)]
    fn sum(on: &Instance) -> u64 {
        let inherited = Inherited::current();
        let other = thread::scope(|pool| pool.spawn(|| inherited.run(|| read(on, 2))).join());
        read(on, 1) + other.unwrap()
    }

    #[cacheable(cache = "pages", key = 0, manager = on.caches)]
    async fn page(on: &Instance) -> u64 {
        let inherited = Inherited::current();
        off(on, move |on| inherited.run(|| sum(on))).await
    }

    let [a, b] = fleet.join_all("").await;
    assert_eq!((page(&a).await, page(&b).await), (2, 2));
    assert_eq!(b.stats_of("pages").loads, 0);
    for (id, expected) in [(1, 11), (2, 20)] {
        a.update(id, 10).await;
        b.hears(&a).await;
        assert_eq!((page(&b).await, page(&a).await), (expected, expected));
    }
}

async fn a_batch_loads_only_what_no_level_has(fleet: Fleet) {
    #[cacheable(cache = "rows", for id in ids, key = id, manager = on.caches)]
    fn rows(on: &Instance, ids: &[u64]) -> HashMap<u64, u64> {
        ids.iter().map(|&id| (id, on.origin.load(id))).collect()
    }

    let [a, b] = fleet.join_all("").await;
    a.read(1).await;
    b.read(2).await;
    let found = off(&a, |a| rows(a, &[1, 2, 3])).await;
    assert_eq!(found, HashMap::from([(1, 1), (2, 1), (3, 1)]));
    assert_eq!((fleet.origin.loads(), fleet.in_l2(3).await), (3, Some(1)));
}

async fn a_transaction_holds_its_puts_until_the_commit(fleet: Fleet) {
    let a = fleet.join("").await;
    a.read(1).await;
    a.read(2).await;
    let outside = |a: &Instance, id| thread::scope(|it| it.spawn(|| read(a, id)).join().unwrap());
    off(&a, move |a| {
        transaction_blocking(|effects| {
            save(a, 1, 2);
            assert_eq!((read(a, 1), outside(a, 1)), (2, 1));
            effects.commit_blocking(|| Ok::<_, Failure>(())).unwrap();
        });
        assert_eq!(outside(a, 1), 2);
        transaction_blocking(|effects| {
            save(a, 2, 2);
            effects
                .commit_blocking(|| Err::<(), _>(Failure))
                .unwrap_err();
        });
    })
    .await;
    assert_eq!(
        (fleet.in_l2(1).await, fleet.in_l2(2).await),
        (Some(2), None)
    );
    assert_eq!(fleet.origin.loads(), 2);
}

async fn a_strict_write_is_in_force_everywhere_when_it_returns(fleet: Fleet) {
    let [a, b] = fleet.join_all("consistency = 'strict'").await;
    off(&a, move |a| {
        for version in 2..12 {
            assert_eq!(read(&b, 1), version - 1);
            update(a, 1, version);
            assert_eq!(read(&b, 1), version);
        }
    })
    .await;
}

/// As when async code waits for a rayon pool: the leader, the store's connection and the runtime's timers
/// all stand still until the follower has returned.
#[tokio::test]
async fn a_follower_does_not_hang_on_a_runtime_that_waits_for_it() {
    let fleet = Fleet::redis();
    let a = fleet.join(ENDLESS_WAIT).await;
    let leader = a.hold_read(1).await;
    a.caches
        .reload(fleet.config(ENDLESS_WAIT).store_timeout(millis(50)))
        .unwrap();
    let follower = || {
        let before = read(&a, 1);
        update(&a, 1, 2);
        (before, read(&a, 1))
    };
    assert_eq!(
        thread::scope(|it| it.spawn(follower).join().unwrap()),
        (1, 2)
    );
    a.caches.reload(fleet.config(ENDLESS_WAIT)).unwrap();
    assert_eq!(leader.finish().await, 1);
    a.recovers().await;
    assert_ne!(fleet.in_l2(1).await, Some(1));
}

/// The follower has the only blocking thread, for which the leader's body is about to ask.
#[test]
fn a_follower_whose_thread_the_leader_needs_loads_after_max_wait() {
    let mut runtime = Builder::new_current_thread();
    let runtime = runtime
        .enable_time()
        .max_blocking_threads(1)
        .build()
        .unwrap();
    runtime.block_on(async {
        let a = memory_fleet().join("max_wait = '100ms'").await;
        let leader = a.read_with(1, async {
            let follower = start(&a, |a| read(a, 1));
            off(&a, |_| ()).await;
            Ok(Some(follower.await.unwrap()))
        });
        assert_eq!(leader.await, Ok(Some(1)));
    });
}

#[tokio::test]
async fn a_store_that_does_not_answer_fails_no_call() {
    let fleet = Fleet::memory();
    let a = fleet.join("").await;
    a.tap.fail(Fault::Frozen);
    assert_eq!(
        off(&a, |a| (read(a, 1), save(a, 1, 2), read(a, 1))).await,
        (1, 2, 2)
    );
    assert_eq!(a.backlog(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn block_in_place_and_an_entered_handle_are_off_the_runtime() {
    let fleet = memory_fleet();
    let a = fleet.join("").await;
    block_in_place(|| read(&a, 1));
    let on = a.clone();
    tokio::spawn(async move { block_in_place(|| read(&on, 2)) })
        .await
        .unwrap();
    let runtime = Handle::current();
    let entered = move || {
        let _entered = runtime.enter();
        read(&a, 3)
    };
    thread::spawn(entered).join().unwrap();
    for id in 1..=3 {
        assert_eq!(fleet.in_l2(id).await, Some(1), "row {id}");
    }
}

/// The synchronous clients of PostgreSQL and HTTP each run a runtime inside.
#[tokio::test]
async fn a_body_finds_its_thread_as_the_caller_had_it() {
    let a = memory_fleet().join("").await;
    let on_callers_runtime =
        |a: &Instance| read_with(a, 1, || Ok(Some(Handle::current().block_on(a.read(2)))));
    assert_eq!(off(&a, on_callers_runtime).await, Ok(Some(1)));
    let on_own_runtime = |a: &Instance| {
        read_with(a, 3, || {
            assert!(Handle::try_current().is_err());
            Builder::new_current_thread()
                .build()
                .unwrap()
                .block_on(async { Ok(None) })
        })
    };
    let plain_thread =
        move |a: &Instance| thread::scope(|it| it.spawn(|| on_own_runtime(a)).join().unwrap());
    assert_eq!(off(&a, plain_thread).await, Ok(None));
}

#[tokio::test(start_paused = true)]
async fn entries_age_by_a_paused_clock() {
    let fleet = Fleet::local();
    let a = fleet.join("l1_ttl = '10m'\nl2_ttl = '10m'").await;
    for (step, loads) in [(3600, 1), (60, 1), (3600, 2)] {
        tokio::time::advance(seconds(step)).await;
        off(&a, |a| read(a, 1)).await;
        assert_eq!(fleet.origin.loads(), loads);
    }
}

/// rusqlite lends a transaction as a `&Connection`.
#[tokio::test]
async fn a_put_through_a_shared_connection_stores_nothing_before_the_commit() {
    struct Connection;

    #[cache_put(cache = "rows", key = id, manager = on.caches)]
    fn save_in(on: &Instance, _db: &Connection, id: u64) -> u64 {
        2
    }

    let a = memory_fleet().join("").await;
    a.read(1).await;
    off(&a, |a| save_in(a, &Connection, 1)).await;
    assert_eq!(a.peek(1).await, None);
}
