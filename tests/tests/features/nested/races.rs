//! A write that crosses an outer load, and an instance that has not heard of one.

use cache_tests::rig::{Fault, Fleet, Gate, Hearing, Held, Instance, Op, seconds, start, timed};
use cache_tests::run_on;

use super::{FOLLOW, can, can_with, in_l2, revoke, role};

run_on! {
    [local, memory, redis] a_write_that_crosses_the_outer_load_leaves_a_miss,
    [memory, redis] so_does_one_that_the_loader_never_hears_of,
    [local, memory] a_later_call_does_not_wait_out_the_crossed_load,
    [memory] an_evict_during_the_check_of_an_l2_hit_keeps_it_out_of_l1,
    [memory] a_queued_evict_keeps_the_outer_entry_from_being_read_back,
    [memory] a_hold_off_on_the_inner_key_keeps_the_outer_value_out,
}

/// Holds a load of `can` after its read of the role.
async fn hold_can(on: &Instance, id: u64) -> Held<u64> {
    let (gate, on) = (Gate::default(), on.clone());
    let pause = gate.clone();
    let read = async move {
        let body = async {
            let role = role(&on, id).await;
            pause.pass().await;
            role.unwrap()
        };
        can_with(&on, id, body).await
    };
    gate.stop(read).await
}

async fn a_write_that_crosses_the_outer_load_leaves_a_miss(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    let held = hold_can(a, 1).await;
    revoke(a, 1).await;
    assert_eq!(held.finish().await, 1);
    assert_eq!(can(a, 1).await, 2);
}

async fn so_does_one_that_the_loader_never_hears_of(fleet: Fleet) {
    let [a, b] = &fleet.join_all(FOLLOW).await;
    let held = hold_can(a, 1).await;
    a.tap.hear(Hearing::Deaf);
    revoke(b, 1).await;
    // The slot is filled again, so only the fill's identity tells of the write.
    assert_eq!(role(b, 1).await, Some(2));
    held.finish().await;
    assert_eq!(in_l2(&fleet, "can", 1).await, None);
}

async fn a_later_call_does_not_wait_out_the_crossed_load(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    let held = hold_can(a, 1).await;
    revoke(a, 1).await;
    let (value, waited) = timed(can(a, 1)).await;
    assert!(
        value == 2 && waited < seconds(1),
        "{value} after {waited:?}"
    );
    held.finish().await;
    assert_eq!(can(a, 1).await, 2);
}

async fn an_evict_during_the_check_of_an_l2_hit_keeps_it_out_of_l1(fleet: Fleet) {
    let [a, b] = &fleet.join_all(FOLLOW).await;
    can(a, 1).await;
    let (outer, inner) = (b.tap.hold_reply(Op::Read), b.tap.hold_reply(Op::Read));
    outer.open();
    let reader = b.clone();
    let held = inner.stop(async move { can(&reader, 1).await }).await;
    revoke(a, 1).await;
    b.hears(a).await;
    let reader = b.clone();
    let later = start(async move { can(&reader, 1).await }).await;

    assert_eq!(held.finish().await, 1);

    assert_eq!((later.await.unwrap(), can(b, 1).await), (2, 2));
}

async fn a_queued_evict_keeps_the_outer_entry_from_being_read_back(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    can(a, 1).await;
    a.tap.fail(Fault::Narrow(0));
    revoke(a, 1).await;
    assert_eq!(can(a, 1).await, 2);
}

async fn a_hold_off_on_the_inner_key_keeps_the_outer_value_out(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    a.caches
        .invalidate()
        .key("roles", &1)
        .hold_off(seconds(10))
        .await;
    assert_eq!(can(a, 1).await, 1);
    // The replica catches up.
    fleet.origin.commit(1, 2);
    assert_eq!(can(a, 1).await, 2);
}
