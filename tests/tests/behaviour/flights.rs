//! One load for many callers, and the ways in which its leader can let them down.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use cache_core::{CacheManager, cacheable};
use cache_tests::rig::{
    Failure, Fleet, Gate, Hearing, Instance, Op, eventually, millis, seconds, start, timed,
};
use cache_tests::run_on;
use futures_util::FutureExt;
use futures_util::future::{join_all, try_join_all};
use tokio::time::sleep;

run_on! {
    [local, memory, redis] callers_on_one_instance_share_a_load,
    [memory, redis] callers_in_the_whole_fleet_share_a_load,
    [memory] a_message_wakes_a_remote_waiter_and_a_slow_load_keeps_its_claim,
    [memory] a_remote_waiter_whose_load_hangs_after_an_evict_finds_the_next_by_polling,
    [memory] a_refused_fill_answers_only_those_who_waited_for_it,
    [local, memory, redis] a_slow_key_blocks_no_other,
    [local, memory, redis] a_waiter_takes_over_from_a_cancelled_leader,
    [memory, redis] another_instance_takes_over_from_a_cancelled_leader,
    [local, memory, redis] a_waiter_takes_over_from_a_leader_that_panics,
    [memory, redis] a_waiter_takes_over_from_a_leader_that_nobody_polls,
    [memory] after_max_wait_a_caller_loads_by_itself,
    [local, memory, redis] loads_nest_and_may_ask_for_their_own_key,
    [local, memory] a_thousand_callers_on_a_failing_origin_are_answered_within_two_seconds,
    [memory, redis] a_single_failure_does_not_release_the_herd,
}

async fn callers_on_one_instance_share_a_load(fleet: Fleet) {
    let a = fleet.join("max_wait = '2m'").await;
    let leader = a.hold_read(1).await;
    let waiters = a.start_reads(1, 100).await;
    leader.finish().await;
    assert_eq!(try_join_all(waiters).await.unwrap(), [1; 100]);
    assert_eq!((fleet.origin.loads(), a.stats().joined), (1, 100));
}

async fn wait_behind(instance: &Instance, id: u64) -> Vec<tokio::task::JoinHandle<u64>> {
    let waiters = instance.start_reads(id, 20).await;
    eventually("it finds the claim", async || {
        instance.tap.count(Op::Claim) > 0
    })
    .await;
    waiters
}

async fn callers_in_the_whole_fleet_share_a_load(fleet: Fleet) {
    let [a, b, c] = fleet.join_all("max_wait = '2m'").await;
    let leader = a.hold_read(1).await;
    let mut waiters = wait_behind(&b, 1).await;
    waiters.extend(wait_behind(&c, 1).await);
    leader.finish().await;
    assert_eq!(try_join_all(waiters).await.unwrap(), [1; 40]);
    assert_eq!((fleet.origin.loads(), b.stats().joined), (1, 20));
}

async fn a_message_wakes_a_remote_waiter_and_a_slow_load_keeps_its_claim(fleet: Fleet) {
    let [a, b] = fleet.join_all("max_wait = '2m'").await;
    let leader = a.hold_read(1).await;
    let waiters = wait_behind(&b, 1).await;
    sleep(millis(60_010)).await;
    leader.finish().await;
    let (_, waited) = timed(join_all(waiters)).await;
    assert_eq!((waited, fleet.origin.loads()), (millis(0), 1));
}

async fn a_refused_fill_answers_only_those_who_waited_for_it(fleet: Fleet) {
    let [a, b] = fleet.join_all("max_wait = '2m'").await;
    let crossed = a.hold_read(1).await;
    let waiters = wait_behind(&b, 1).await;

    a.update(1, 2).await;

    crossed.finish().await;

    assert_eq!(try_join_all(waiters).await.unwrap(), [1; 20]);
    assert_eq!(fleet.origin.loads(), 1);
    b.hears(&a).await;
    assert_eq!((b.read(1).await, a.read(1).await), (2, 2));
}

async fn a_remote_waiter_whose_load_hangs_after_an_evict_finds_the_next_by_polling(fleet: Fleet) {
    let [a, b] = fleet.join_all("max_wait = '2m'").await;
    let _crossed = a.hold_read(1).await;
    let waiters = wait_behind(&b, 1).await;
    // The next load has its claim before the waiter hears of the evict and asks again.
    b.tap.hear(Hearing::Lagging);
    a.update(1, 2).await;
    let leader = a.hold_read(1).await;
    b.tap.hear(Hearing::Sound);
    sleep(millis(10)).await;

    leader.finish().await;

    let (values, waited) = timed(try_join_all(waiters)).await;
    assert_eq!(values.unwrap(), [2; 20]);
    assert!(waited < millis(50), "{waited:?}");
    assert_eq!(fleet.origin.loads(), 2);
}

async fn a_slow_key_blocks_no_other(fleet: Fleet) {
    let a = fleet.join("max_wait = '1h'").await;
    let slow = a.hold_read(0).await;
    for id in 1..200 {
        a.read(id).await;
    }
    assert_eq!(slow.finish().await, 1);
}

async fn a_waiter_takes_over_from_a_cancelled_leader(fleet: Fleet) {
    let a = fleet.join("max_wait = '1h'").await;
    let leader = a.hold_read(1).await;
    let waiters = a.start_reads(1, 50).await;
    leader.cancel().await;
    assert_eq!(try_join_all(waiters).await.unwrap(), [1; 50]);
    assert_eq!((fleet.origin.loads(), a.stats().loads_in_flight), (2, 0));
}

async fn another_instance_takes_over_from_a_cancelled_leader(fleet: Fleet) {
    let [a, b] = fleet.join_all("max_wait = '1h'").await;
    let leader = a.hold_read(1).await;
    let waiters = wait_behind(&b, 1).await;
    leader.cancel().await;
    assert_eq!(try_join_all(waiters).await.unwrap(), [1; 20]);
    // The waiters may hear of the release before its sender has the reply.
    eventually("the release is answered", async || {
        a.tap.count(Op::Release) > 0
    })
    .await;
    assert_eq!((fleet.origin.loads(), a.tap.count(Op::Release)), (2, 1));
}

async fn a_waiter_takes_over_from_a_leader_that_panics(fleet: Fleet) {
    let a = fleet.join("max_wait = '1h'").await;
    let gate = Gate::default();
    let pause = gate.clone();
    let panics = async move {
        pause.pass().await;
        panic!("as scripted");
    };
    let leader = gate.stop(a.read_then(1, panics)).await;
    let waiters = a.start_reads(1, 50).await;
    assert!(leader.panics().await);
    assert_eq!(try_join_all(waiters).await.unwrap(), [1; 50]);
    assert_eq!((fleet.origin.loads(), a.stats().load_errors), (2, 1));
}

async fn a_waiter_takes_over_from_a_leader_that_nobody_polls(fleet: Fleet) {
    let [a, b] = fleet.join_all("max_wait = '1h'").await;
    for (id, waiter) in [(1, &a), (2, &b)] {
        let gate = Gate::default();
        let mut leader = pin!(a.read_then(id, gate.pass()));
        tokio::select! {
            _ = &mut leader => unreachable!("its gate is shut"),
            () = gate.reached() => {}
        }
        assert_eq!(waiter.read(id).await, 1);
    }
    assert_eq!(fleet.origin.loads(), 4);
}

async fn after_max_wait_a_caller_loads_by_itself(fleet: Fleet) {
    let [a, b] = fleet.join_all("max_wait = '2s'").await;
    for (id, waiter) in [(1, &a), (2, &b)] {
        let _hung = a.hold_read(id).await;
        let (_, waited) = timed(waiter.read(id)).await;
        assert!((seconds(2)..millis(2010)).contains(&waited), "{waited:?}");
        assert_eq!(fleet.in_l2(id).await, Some(1));
    }
}

async fn loads_nest_and_may_ask_for_their_own_key(fleet: Fleet) {
    let a = fleet.join("max_wait = '1h'").await;
    let outer = a.read_with(1, async {
        Ok(Some(10 + a.read(2).await + a.read(1).await))
    });
    assert_eq!(outer.await, Ok(Some(12)));
    assert_eq!((a.peek(1).await, a.peek(2).await), (Some(12), Some(1)));
}

/// A thousand callers on `instances`, whose first `failures` loads fail. Gives how many loads ran,
/// and how many callers failed.
async fn herd(instances: &[Instance], failures: usize) -> (usize, usize) {
    let loads = Arc::new(AtomicUsize::new(0));
    let mut callers = Vec::new();
    for instance in instances.iter().cycle().take(1000) {
        let instance = instance.clone();
        let loads = Arc::clone(&loads);
        let load = async move {
            let fails = loads.fetch_add(1, SeqCst) < failures;
            sleep(millis(100)).await;
            if fails { Err(Failure) } else { Ok(Some(1)) }
        };
        callers.push(start(async move { instance.read_with(1, load).await }).await);
    }
    let answers = try_join_all(callers).await.unwrap();
    (
        loads.load(SeqCst),
        answers.iter().filter(|it| it.is_err()).count(),
    )
}

async fn a_thousand_callers_on_a_failing_origin_are_answered_within_two_seconds(fleet: Fleet) {
    let instances = fleet.join_all::<4>("").await;
    for instances in [&instances[..1], &instances] {
        let ((_, failed), took) = timed(herd(instances, usize::MAX)).await;
        assert_eq!(failed, 1000);
        assert!(took < seconds(2), "{took:?}");
    }
}

async fn a_single_failure_does_not_release_the_herd(fleet: Fleet) {
    let instances = fleet.join_all::<4>("max_wait = '2m'").await;
    let (loads, failed) = herd(&instances, 1).await;
    assert_eq!(failed, 1);
    assert!(loads <= 3, "{loads}");
}

/// A miss builds its `not_found` error after its look in L1, and before it joins a flight.
#[tokio::test]
async fn a_value_that_arrives_just_after_the_look_in_l1_is_not_loaded_again() {
    #[cacheable(cache = "rows", key = id, manager = caches)]
    async fn early(caches: &CacheManager, id: u64) -> Result<u64, u64> {
        Ok(1)
    }

    #[cacheable(cache = "rows", key = id, manager = caches, not_found = load_meanwhile(caches, id))]
    async fn late(caches: &CacheManager, id: u64) -> Result<u64, u64> {
        Ok(2)
    }

    fn load_meanwhile(caches: &CacheManager, id: u64) -> u64 {
        assert_eq!(early(caches, id).now_or_never(), Some(Ok(1)));
        404
    }

    let caches = CacheManager::builder().build().await.unwrap();
    assert_eq!(late(&caches, 7).await, Ok(1));
}
