//! Called straight from async code, a plain function waits for nothing. Most of these tests would hang
//! if it did, since they run on the thread that it would wait for.

use cache_core::{
    Delivery, LoadError, LoadErrorKind, cacheable, transaction, transaction_blocking,
};
use cache_tests::rig::{Failure, Fault, Fleet, Instance, Op, seconds};
use futures_util::FutureExt;
use tokio::runtime::Builder;
use tokio::task::{LocalSet, coop, spawn_local, unconstrained};

use super::{ENDLESS_WAIT, memory_fleet, on_both_stores, read, read_with, save, update};

on_both_stores! {
    it_uses_l1_and_the_body,
    its_writes_are_in_force_at_once_and_reach_the_fleet_later,
    it_does_not_wait_for_a_leader_on_its_own_thread,
    an_async_load_follows_its_read,
    it_stores_no_row_version_that_l2_has_not_checked,
    it_takes_a_value_whose_fill_is_on_its_way,
    its_writes_wait_for_the_commit_of_a_transaction,
}

#[cacheable(cache = "rows", key = id, manager = on.caches)]
fn fallible(on: &Instance, id: u64) -> Result<u64, LoadError> {
    Ok(on.origin.load(id))
}

async fn it_uses_l1_and_the_body(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    a.read(1).await;
    a.tap.take_calls();
    assert_eq!((read(&a, 1), read(&a, 2), read(&a, 2)), (1, 1, 1));
    assert_eq!(a.read(2).await, 1);
    assert_eq!((a.tap.take_calls(), fleet.origin.loads()), (vec![], 2));
    b.update(2, 2).await;
    a.hears(&b).await;
    assert_eq!(read(&a, 2), 2);
}

async fn its_writes_are_in_force_at_once_and_reach_the_fleet_later(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    for id in [1, 2] {
        assert_eq!((a.read(id).await, b.read(id).await), (1, 1));
    }
    update(&a, 1, 2);
    save(&a, 2, 3);
    assert_eq!((a.tap.count(Op::Write), a.backlog()), (0, 2));
    assert_eq!((read(&a, 1), a.read(2).await), (2, 3));
    a.recovers().await;
    b.hears(&a).await;
    assert_eq!((b.read(1).await, b.read(2).await), (2, 3));
}

async fn it_does_not_wait_for_a_leader_on_its_own_thread(fleet: Fleet) {
    let a = fleet.join(ENDLESS_WAIT).await;
    let leader = a.hold_read(1).await;
    assert_eq!((read(&a, 1), leader.finish().await), (1, 1));
    assert_eq!((fleet.origin.loads(), fleet.in_l2(1).await), (2, Some(1)));
}

async fn an_async_load_follows_its_read(fleet: Fleet) {
    #[cacheable(cache = "pages", key = 0, manager = on.caches)]
    async fn page(on: &Instance) -> u64 {
        read(on, 1)
    }

    let [a, b] = fleet.join_all("").await;
    assert_eq!((page(&a).await, page(&a).await), (1, 1));
    assert_eq!(a.stats_of("pages").loads, 1);
    assert_eq!(fleet.logs.count("neither value reaches"), 1);
    b.update(1, 2).await;
    a.hears(&b).await;
    assert_eq!((page(&b).await, page(&a).await), (2, 2));
}

async fn it_stores_no_row_version_that_l2_has_not_checked(fleet: Fleet) {
    #[cacheable(cache = "rows", key = 1, row_version = |it| *it, manager = on.caches)]
    fn from_replica(on: &Instance, version: u64) -> u64 {
        version
    }

    let [a, b] = fleet.join_all("").await;
    a.save(1, 2).await;
    b.hears(&a).await;
    assert_eq!((from_replica(&b, 1), b.read(1).await), (1, 2));
    assert_eq!(fleet.logs.count("`row_version`"), 1);
}

async fn it_takes_a_value_whose_fill_is_on_its_way(fleet: Fleet) {
    let a = fleet.join("").await;
    let (_other, _fill) = (a.hold_read(9).await, a.tap.hold_request(Op::Fill));
    a.read(1).await;
    assert_eq!((read(&a, 1), fleet.origin.loads()), (1, 2));
}

async fn its_writes_wait_for_the_commit_of_a_transaction(fleet: Fleet) {
    let a = &fleet.join("").await;
    a.read(1).await;
    transaction_blocking(|effects| {
        save(a, 1, 2);
        assert_eq!((read(a, 1), a.backlog()), (2, 0));
        effects.commit_blocking(|| Ok::<_, Failure>(())).unwrap();
    });
    assert_eq!((read(a, 1), a.backlog()), (2, 1));
    a.recovers().await;

    a.read(2).await;
    transaction(async |effects| {
        save(a, 2, 2);
        assert_eq!(a.backlog(), 0);
        effects
            .commit(async { Ok::<_, Failure>(()) })
            .await
            .unwrap();
    })
    .await;
    assert_ne!(fleet.in_l2(2).await, Some(1));
    assert_eq!(a.read(2).await, 2);
}

/// Pins what the library observes of tokio to tell that it is in async code.
#[test]
fn every_kind_of_async_code_is_recognized() {
    #[expect(clippy::unused_async, reason = "it is to run as a future")]
    async fn check(a: Instance, id: u64) {
        assert_eq!(read(&a, id), 1);
        assert_eq!(a.tap.take_calls(), [], "case {id} has asked the store");
    }

    for mut runtime in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let runtime = runtime.worker_threads(1).enable_time().build().unwrap();
        let a = runtime.block_on(memory_fleet().join(""));
        runtime.block_on(check(a.clone(), 1));
        runtime.handle().block_on(check(a.clone(), 2));
        runtime
            .block_on(runtime.spawn(check(a.clone(), 3)))
            .unwrap();
        runtime
            .block_on(runtime.spawn(unconstrained(check(a.clone(), 4))))
            .unwrap();
        let local = async { spawn_local(check(a.clone(), 5)).await.unwrap() };
        LocalSet::new().block_on(&runtime, local);
        runtime.block_on(async {
            let nested = read_with(&a, 6, || Ok(Some(read(&a, 7))));
            assert_eq!((nested, a.tap.take_calls()), (Ok(Some(1)), vec![]));
            assert!(coop::has_budget_remaining());
        });
    }
}

#[tokio::test]
async fn a_task_that_has_used_up_its_turn_is_not_shed() {
    let a = memory_fleet().join("max_loads_per_second = 1000").await;
    while coop::has_budget_remaining() {
        coop::consume_budget().await;
    }
    assert_eq!(fallible(&a, 1).unwrap(), 1);
}

#[test]
fn the_callers_runtime_needs_no_timers() {
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let a = runtime.block_on(memory_fleet().join("load_timeout = '1m'\naudit = 1.0"));
    let without_timers = Builder::new_current_thread().build().unwrap();
    assert_eq!(
        without_timers.block_on(async { (read(&a, 1), read(&a, 1)) }),
        (1, 1)
    );
    assert_eq!(a.origin.loads(), 2, "the hit is audited");
}

#[tokio::test]
async fn at_a_limit_it_is_shed_or_goes_past() {
    let limits = "max_concurrent_loads = 1\nmax_wait = '1h'";
    let a = memory_fleet().join(limits).await;
    let holder = a.hold_read(1).await;
    assert_eq!(
        fallible(&a, 2).unwrap_err().kind(),
        LoadErrorKind::Overloaded
    );
    assert_eq!(read(&a, 2), 1);
    holder.finish().await;
    assert_eq!(fallible(&a, 3).unwrap(), 1);
}

#[tokio::test]
async fn a_stale_hit_is_audited_without_the_store() {
    let mut fleet = Fleet::memory();
    fleet.set_store_timeout(seconds(3600));
    let a = fleet.join("audit = 1.0").await;
    a.read(1).await;
    fleet.origin.commit(1, 2);
    a.tap.fail(Fault::Frozen);
    assert_eq!((read(&a, 1), fleet.origin.loads()), (1, 2));
    a.tap.heal();
    let verdict = tokio::spawn(async move { a.caches.assert_fresh().await });
    assert!(verdict.await.unwrap_err().is_panic());
}

#[tokio::test]
async fn what_may_lack_a_pending_write_is_not_cached_or_shared() {
    let fleet = memory_fleet();
    let a = fleet.join("write_behind = true").await;
    let elsewhere = Builder::new_current_thread().enable_time().build().unwrap();
    let (mut other, mut has_ended) = (Box::pin(a.read(1)), None);
    let own = read_with(&a, 1, || {
        let version = a.origin.load(1);
        a.origin.commit(1, 2);
        // Another thread's call comes to the key's flight while this load runs.
        let begin = || has_ended = elsewhere.block_on(async { (&mut other).now_or_never() });
        std::thread::scope(|it| it.spawn(begin).join().unwrap());
        Ok(Some(version))
    });
    let other = match has_ended {
        Some(version) => version,
        None => other.await,
    };
    assert_eq!((own, other), (Ok(Some(1)), 2));
    assert_eq!((read(&a, 2), read(&a, 2), fleet.origin.loads()), (1, 1, 4));
    elsewhere.shutdown_background();
}

#[tokio::test]
async fn a_shutdown_only_begins() {
    let a = memory_fleet().join("").await;
    assert_eq!(a.caches.shutdown_blocking(), Delivery::Queued);
    a.becomes(cache_core::State::Closed).await;
}
