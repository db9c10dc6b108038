//! What a transaction holds back, shows and applies, whatever the database.

use cache_core::{Delivery, cache_evict, cacheable, transaction};
use cache_tests::rig::{Failure, Fleet, Gate, Instance, Op, eventually, seconds};
use cache_tests::run_on;

run_on! {
    [memory, redis] before_evicts_and_holds_off_at_once,
    [memory] the_last_handle_may_go_before_the_commit,
    [memory] an_overflow_into_a_clear_is_logged_once,
    [local, memory, redis] a_put_is_stored_by_the_commit_and_not_before,
    [local, memory, redis] a_rollback_stores_nothing_and_evicts_what_went_past_it,
    [local, memory, redis] a_failed_commit_evicts_now_and_again_later,
    [local, memory] ending_without_a_decision_evicts,
    [local, memory] a_cancelled_transaction_evicts,
    [local, memory] a_panicking_transaction_evicts,
    [local, memory, redis] reads_inside_see_its_own_writes,
    [local, memory, redis] a_load_inside_is_shared_with_nobody_and_stored_nowhere,
    [local, memory] a_read_inside_does_not_join_a_load_outside,
    [local, memory] the_last_write_of_a_key_wins,
    [memory, redis] a_write_that_crosses_a_held_put_is_not_undone,
    [local, memory] an_inner_commit_waits_for_the_outer_one,
    [local, memory] an_inner_rollback_turns_the_outer_put_of_its_key_into_an_evict,
    [local, memory] an_outer_rollback_evicts_what_an_inner_transaction_committed,
    [memory] a_scope_that_ignores_its_effects_has_delivered_them_when_it_returns,
    [memory] after_the_commit_the_scope_holds_nothing_back,
}

/// Stands for a commit that makes `version` of row 1 visible.
async fn commit(instance: &Instance, version: u64) -> Result<(), Failure> {
    tokio::task::yield_now().await;
    instance.origin.commit(1, version);
    Ok(())
}

/// Puts a version that only the transaction can see.
async fn put(instance: &Instance, version: u64) {
    let body = async { Ok(Some(version)) };
    instance.put_with(1, body).await.unwrap();
}

/// A read whose body would see `version`.
async fn read_seeing(instance: &Instance, id: u64, version: u64) -> u64 {
    let body = async { Ok(Some(version)) };
    instance.read_with(id, body).await.unwrap().unwrap()
}

async fn peek_outside(instance: &Instance) -> Option<u64> {
    let instance = instance.clone();
    let peek = tokio::spawn(async move { instance.peek(1).await });
    peek.await.unwrap()
}

async fn warm(fleet: &Fleet) -> Instance {
    let instance = fleet.join("").await;
    assert_eq!(instance.read(1).await, 1);
    instance
}

async fn a_put_is_stored_by_the_commit_and_not_before(fleet: Fleet) {
    let one = &warm(&fleet).await;
    transaction(|effects| async move {
        put(one, 2).await;
        assert_eq!(one.rows().evict(&7).await, Delivery::Held);
        assert_eq!(peek_outside(one).await, Some(1));
        effects.commit(commit(one, 2)).await.unwrap();
    })
    .await;
    assert_eq!(one.peek(1).await, Some(2));
}

async fn a_rollback_stores_nothing_and_evicts_what_went_past_it(fleet: Fleet) {
    let one = &warm(&fleet).await;
    one.read(2).await;
    transaction(|effects| async move {
        put(one, 2).await;
        // This write went to the pool, so the rollback does not undo it.
        one.update(2, 5).await;
        effects.rollback();
    })
    .await;
    assert_eq!((one.peek(1).await, one.read(2).await), (None, 5));
}

async fn a_failed_commit_evicts_now_and_again_later(fleet: Fleet) {
    let one = &warm(&fleet).await;
    let result = transaction(|effects| async move {
        put(one, 2).await;
        effects.commit(async { Err::<(), _>(Failure) }).await
    })
    .await;
    assert_eq!(result, Err(Failure));
    assert_eq!(one.peek(1).await, None);

    // The commit was on its way after all, and a reader has got in before it.
    assert_eq!(one.read(1).await, 1);
    one.origin.commit(1, 2);
    eventually("the second evict", async || one.read(1).await == 2).await;
}

async fn ending_without_a_decision_evicts(fleet: Fleet) {
    let one = &warm(&fleet).await;
    transaction(|effects| async move {
        drop(effects);
        put(one, 2).await;
        assert_eq!(peek_outside(one).await, Some(1));
    })
    .await;
    assert_eq!(one.peek(1).await, None);
}

async fn a_cancelled_transaction_evicts(fleet: Fleet) {
    let one = &warm(&fleet).await;
    let work = transaction(|effects| async move {
        put(one, 2).await;
        effects
            .commit(std::future::pending::<Result<(), Failure>>())
            .await
    });
    let timeout = std::time::Duration::from_millis(10);
    assert!(tokio::time::timeout(timeout, work).await.is_err());
    assert_eq!(one.peek(1).await, None);
}

async fn a_panicking_transaction_evicts(fleet: Fleet) {
    let one = warm(&fleet).await;
    let inside = one.clone();
    let work = transaction(|_effects| async move {
        put(&inside, 2).await;
        panic!("the service has a bug");
    });
    assert!(tokio::spawn(work).await.unwrap_err().is_panic());
    assert_eq!(one.peek(1).await, None);
}

#[cacheable(cache = "listings", key = shelf, tags = [("shelf", shelf)], manager = on.caches)]
async fn listing(on: &Instance, shelf: u32, sees: u64) -> u64 {
    sees
}

#[cache_evict(tags = [("shelf", shelf)], manager = on.caches)]
async fn restock(on: &Instance, shelf: u32) {}

async fn reads_inside_see_its_own_writes(fleet: Fleet) {
    let one = &warm(&fleet).await;
    assert_eq!((one.read(2).await, one.read(3).await), (1, 1));
    assert_eq!((listing(one, 1, 1).await, listing(one, 2, 1).await), (1, 1));
    transaction(|effects| async move {
        put(one, 2).await;
        one.rows().evict(&2).await;
        restock(one, 1).await;
        assert_eq!(read_seeing(one, 1, 99).await, 2);
        assert_eq!(read_seeing(one, 2, 5).await, 5);
        assert_eq!(listing(one, 1, 5).await, 5);
        // What it has not touched still hits.
        assert_eq!(read_seeing(one, 3, 99).await, 1);
        assert_eq!(listing(one, 2, 99).await, 1);
        effects.rollback();
    })
    .await;
    assert_eq!((one.peek(2).await, listing(one, 1, 99).await), (None, 99));
}

async fn a_load_inside_is_shared_with_nobody_and_stored_nowhere(fleet: Fleet) {
    let one = fleet.join("max_wait = \"1h\"").await;
    let (gate, inside) = (Gate::default(), one.clone());
    let pause = gate.clone();
    let work = transaction(|effects| async move {
        assert_eq!(read_seeing(&inside, 2, 99).await, 99);
        let uncommitted = async {
            pause.pass().await;
            Ok(Some(99))
        };
        assert_eq!(inside.read_with(1, uncommitted).await, Ok(Some(99)));
        effects.rollback();
    });
    let held = gate.stop(work).await;
    assert_eq!(one.read(1).await, 1);
    held.finish().await;
    assert_eq!((one.peek(1).await, one.peek(2).await), (Some(1), None));
}

async fn a_read_inside_does_not_join_a_load_outside(fleet: Fleet) {
    let one = &fleet.join("max_wait = \"1h\"").await;
    let outside = one.hold_read(1).await;
    transaction(|effects| async move {
        assert_eq!(read_seeing(one, 1, 2).await, 2);
        effects.rollback();
    })
    .await;
    assert_eq!(outside.finish().await, 1);
}

async fn the_last_write_of_a_key_wins(fleet: Fleet) {
    let one = &warm(&fleet).await;
    transaction(|effects| async move {
        put(one, 2).await;
        one.rows().evict(&1).await;
        put(one, 3).await;
        one.rows().put(&2, 1).await;
        one.rows().evict(&2).await;
        effects.commit(commit(one, 3)).await.unwrap();
    })
    .await;
    assert_eq!((one.peek(1).await, one.peek(2).await), (Some(3), None));
}

async fn a_write_that_crosses_a_held_put_is_not_undone(fleet: Fleet) {
    let [one, two] = &fleet.join_all("").await;
    transaction(|effects| async move {
        put(one, 2).await;
        let slow_commit = async {
            one.origin.commit(1, 2);
            tokio::spawn(two.save(1, 3)).await
        };
        effects.commit(slow_commit).await.unwrap();
    })
    .await;
    assert_eq!(fleet.in_l2(1).await, None);
    assert_eq!(one.read(1).await, 3);
}

async fn savepoint(instance: &Instance, version: u64) {
    transaction(|effects| async move {
        put(instance, version).await;
        effects
            .commit(async { Ok::<_, Failure>(()) })
            .await
            .unwrap();
    })
    .await;
}

async fn an_inner_commit_waits_for_the_outer_one(fleet: Fleet) {
    let one = &warm(&fleet).await;
    transaction(|effects| async move {
        savepoint(one, 2).await;
        assert_eq!(peek_outside(one).await, Some(1));
        assert_eq!(one.peek(1).await, Some(2));
        effects.commit(commit(one, 2)).await.unwrap();
    })
    .await;
    assert_eq!(one.peek(1).await, Some(2));
}

async fn an_inner_rollback_turns_the_outer_put_of_its_key_into_an_evict(fleet: Fleet) {
    let one = &warm(&fleet).await;
    transaction(|outer| async move {
        put(one, 2).await;
        transaction(|inner| async move {
            assert_eq!(one.peek(1).await, Some(2));
            put(one, 3).await;
            assert_eq!(one.peek(1).await, Some(3));
            inner.rollback();
        })
        .await;
        outer.commit(commit(one, 2)).await.unwrap();
    })
    .await;
    assert_eq!((one.peek(1).await, one.read(1).await), (None, 2));
}

async fn an_outer_rollback_evicts_what_an_inner_transaction_committed(fleet: Fleet) {
    let one = &warm(&fleet).await;
    transaction(|effects| async move {
        savepoint(one, 2).await;
        effects.rollback();
    })
    .await;
    assert_eq!(one.peek(1).await, None);
}

async fn after_the_commit_the_scope_holds_nothing_back(fleet: Fleet) {
    let one = &warm(&fleet).await;
    transaction(|effects| async move {
        effects.commit(commit(one, 1)).await.unwrap();
        assert_eq!(one.update(1, 2).await, Delivery::Applied);
        assert_eq!(one.read(1).await, 2);
    })
    .await;
    assert_eq!(fleet.in_l2(1).await, Some(2));
}

async fn a_scope_that_ignores_its_effects_has_delivered_them_when_it_returns(fleet: Fleet) {
    let one = &warm(&fleet).await;
    let work = async |_| {
        put(one, 2).await;
        commit(one, 2).await
    };
    transaction(work).await.unwrap();
    assert_eq!((one.backlog(), one.tap.count(Op::Write)), (0, 1));
    assert_eq!(one.read(1).await, 2);
}

async fn before_evicts_and_holds_off_at_once(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    b.read(1).await;
    let evict = a.caches.invalidate().key("rows", &1).hold_off(seconds(10));
    transaction(async |effects| {
        evict
            .before()
            .around(async { Ok::<_, ()>(()) })
            .await
            .unwrap();
        b.hears(&a).await;
        // A task is outside the transaction.
        let b = b.clone();
        let outside =
            tokio::spawn(async move { (b.peek(1).await, b.read(1).await, b.peek(1).await) });
        assert_eq!(outside.await.unwrap(), (None, 1, None));
        effects.rollback();
    })
    .await;
}

async fn the_last_handle_may_go_before_the_commit(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    b.read(1).await;
    let evict = a.caches.invalidate().key("rows", &1);
    drop(a);
    let commit = transaction(async |effects| {
        evict.await;
        tokio::time::sleep(seconds(2)).await;
        effects.commit(async { Ok::<_, ()>(()) }).await
    });
    commit.await.unwrap();
    assert_eq!(b.peek(1).await, None);
}

async fn an_overflow_into_a_clear_is_logged_once(fleet: Fleet) {
    let a = fleet.join("").await;
    for (rows, warnings) in [(25_000, 0), (220_000, 1)] {
        let import = transaction(async |effects| {
            a.rows().evict_many(0..rows).await;
            effects.commit(async { Ok::<_, ()>(()) }).await
        });
        import.await.unwrap();
        a.recovers().await;
        assert_eq!(fleet.logs.count("so a whole cache is cleared"), warnings);
    }
}
