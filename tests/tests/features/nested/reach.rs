//! Which writes reach an outer entry, and through which reads.

use std::collections::HashMap;

use cache_core::{
    Level, ReadMode, cache_evict, cache_put, cacheable, inherit, transaction, with_info,
};
use cache_tests::rig::{Failure, Fault, Fleet, Instance, Op, millis, seconds, timed};
use cache_tests::run_on;
use tokio::time::sleep;

use super::{FOLLOW, answered, can, can_with, in_l2, page, revoke, role};

run_on! {
    [memory, redis] each_write_voids_the_outer_entries_at_both_levels_and_on_every_instance,
    [local] an_evict_voids_them_without_a_store,
    [memory, redis] a_write_to_anything_else_leaves_them_alone,
    [memory] the_inner_read_may_be_answered_in_any_way,
    [memory] a_negative_entry_a_batch_a_handle_and_a_task_are_followed,
    [memory] a_tag_from_the_inner_value_is_followed,
    [memory] a_cache_in_between_is_followed_without_the_setting,
    [memory] a_put_and_the_body_of_a_stacked_evict_follow_their_reads,
    [memory] a_transaction_does_not_take_what_was_made_from_its_own_write,
    [memory] a_forced_refresh_stores_the_outer_value,
    [memory] the_outer_entry_is_fresh_no_longer_than_the_inner_one,
    [memory] what_is_made_from_a_stale_answer_is_not_stored,
    [memory] explain_lists_the_dependencies_at_both_levels,
    [memory] an_l2_hit_takes_two_round_trips,
}

async fn write(on: &Instance, way: u64, id: u64) {
    let (evict, team) = (on.caches.invalidate(), ("team", id % 2));
    match way {
        0 => evict.key("roles", &id).await,
        1 => evict.key("roles", &id).soft().await,
        2 => evict.tag(&team).await,
        3 => evict.tag(&team).soft().await,
        4 => evict.all("roles").await,
        5 => evict.all("roles").soft().await,
        6 => {
            on.caches
                .cache("roles")
                .with_tag(&team)
                .put(&id, 2_u64)
                .await
        }
        _ => on.caches.clear().await,
    };
}

async fn each_write_voids_the_outer_entries_at_both_levels_and_on_every_instance(fleet: Fleet) {
    let [loader, reader] = &fleet.join_all(FOLLOW).await;
    let writer = &fleet.join("").await;
    for (way, id) in (0..8).zip(1..) {
        assert_eq!(answered(page(loader, id)).await, (1, Level::Origin));
        assert_eq!(answered(page(reader, id)).await, (1, Level::L2));
        for _ in 0..3 {
            assert_eq!(answered(page(loader, id)).await, (1, Level::L1));
            assert_eq!(answered(page(reader, id)).await, (1, Level::L1));
        }

        fleet.origin.commit(id, 2);
        write(writer, way, id).await;

        assert_eq!(in_l2(&fleet, "can", id).await, None, "write {way}");
        assert_eq!(in_l2(&fleet, "pages", id).await, None, "write {way}");
        for instance in [reader, loader] {
            instance.hears(writer).await;
            assert_eq!(page(instance, id).await, 2, "write {way}");
        }
    }
}

async fn an_evict_voids_them_without_a_store(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    for (way, id) in (0..8).zip(1..) {
        page(a, id).await;
        assert_eq!(answered(page(a, id)).await, (1, Level::L1));
        fleet.origin.commit(id, 2);
        write(a, way, id).await;
        assert_eq!(page(a, id).await, 2, "write {way}");
    }
}

async fn a_write_to_anything_else_leaves_them_alone(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    page(a, 1).await;
    let evict = a
        .caches
        .invalidate()
        .key("roles", &3)
        .key("can", &3)
        .key("rows", &1);
    evict.tag(&("team", 0)).all("rows").await;
    assert_eq!(answered(page(a, 1)).await, (1, Level::L1));
    assert_eq!(in_l2(&fleet, "pages", 1).await, Some(1));
}

async fn the_inner_read_may_be_answered_in_any_way(fleet: Fleet) {
    let [a, b] = &fleet.join_all(FOLLOW).await;
    _ = (a.read(1).await, a.read(1).await, b.read(2).await);
    let (here, there) = (a.hold_read(3).await, b.hold_read(4).await);
    let outer = async |id| can_with(a, id, a.read(id)).await;
    let finish = async {
        sleep(seconds(1)).await;
        (here.finish().await, there.finish().await)
    };
    tokio::join!(outer(1), outer(2), outer(3), outer(4), outer(5), finish);
    assert_eq!(fleet.origin.loads(), 5);

    for id in 1..=5 {
        assert_eq!(in_l2(&fleet, "can", id).await, Some(1), "row {id}");
        b.update(id, 2).await;
        a.hears(b).await;
        assert_eq!(in_l2(&fleet, "can", id).await, None, "row {id}");
        assert_eq!(outer(id).await, 2, "row {id}");
    }
}

async fn a_negative_entry_a_batch_a_handle_and_a_task_are_followed(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    let roles = a.caches.cache::<u64>("roles");
    let load = async |ids: Vec<u64>| -> HashMap<_, _> {
        ids.into_iter().map(|id| (id, a.origin.load(id))).collect()
    };
    let inner = async |id: u64| match id {
        0 => role(a, id).await.unwrap_or(1),
        1 => roles.get_many([id, 7, 8], load).await[&id],
        2 => roles.get_or_load(&id, async || a.origin.load(id)).await,
        _ => {
            let a = a.clone();
            let task = tokio::spawn(inherit(async move { role(&a, id).await }));
            task.await.unwrap().unwrap()
        }
    };
    for id in 0..4 {
        can_with(a, id, inner(id)).await;
        assert_eq!(in_l2(&fleet, "can", id).await, Some(1));
        revoke(a, id).await;
        assert_eq!(can_with(a, id, inner(id)).await, 2, "row {id}");
    }
}

async fn a_tag_from_the_inner_value_is_followed(fleet: Fleet) {
    #[cacheable(cache = "rows", key = 1, tags = |it| [("version", it)], manager = on.caches)]
    async fn row(on: &Instance) -> u64 {
        on.origin.load(1)
    }

    let a = &fleet.join(FOLLOW).await;
    can_with(a, 1, row(a)).await;
    fleet.origin.commit(1, 2);
    a.caches.invalidate().tag(&("version", 1)).await;
    assert_eq!(can_with(a, 1, row(a)).await, 2);
}

async fn a_cache_in_between_is_followed_without_the_setting(fleet: Fleet) {
    let config = "follow_nested = false\n[caches.pages]\nfollow_nested = true";
    let [a, b] = &fleet.join_all(config).await;
    for (id, reader) in [(1, a), (2, b)] {
        // This entry does not say what it was made from, so the page cannot use it.
        _ = (can(a, id).await, can(a, id).await, page(reader, id).await);
        revoke(reader, id).await;
        assert_eq!(page(reader, id).await, 2);
    }
}

async fn a_put_and_the_body_of_a_stacked_evict_follow_their_reads(fleet: Fleet) {
    #[cache_put(cache = "can", key = id, manager = on.caches)]
    async fn recompute(on: &Instance, id: u64) -> u64 {
        can(on, id).await
    }

    #[cacheable(cache = "can", key = id, manager = on.caches)]
    #[cache_evict(cache = "rows", key = id, manager = on.caches)]
    async fn stacked(on: &Instance, id: u64) -> u64 {
        role(on, id).await.unwrap()
    }

    let a = &fleet.join(FOLLOW).await;
    _ = (can(a, 1).await, recompute(a, 1).await, stacked(a, 2).await);
    for id in [1, 2] {
        assert_eq!(in_l2(&fleet, "can", id).await, Some(1));
        revoke(a, id).await;
        assert_eq!(can(a, id).await, 2);
    }
}

async fn a_transaction_does_not_take_what_was_made_from_its_own_write(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    _ = (page(a, 1).await, page(a, 2).await);
    transaction(async |_| {
        revoke(a, 1).await;
        assert_eq!(page(a, 1).await, 2);
        assert_eq!(answered(page(a, 2)).await, (1, Level::L1));
    })
    .await;
}

async fn a_forced_refresh_stores_the_outer_value(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    page(a, 1).await;
    fleet.origin.commit(1, 2);
    ReadMode::Refresh.scope(page(a, 1)).await;
    assert_eq!(answered(page(a, 1)).await, (2, Level::L1));
    assert_eq!(in_l2(&fleet, "pages", 1).await, Some(2));
}

async fn the_outer_entry_is_fresh_no_longer_than_the_inner_one(fleet: Fleet) {
    let config = format!("{FOLLOW}\nttl = '1h'\n[caches.roles]\nttl = '60s'");
    let [a, b] = &fleet.join_all(&config).await;
    role(a, 1).await;
    sleep(seconds(45)).await;
    for instance in [a, b] {
        let (_, info) = with_info(page(instance, 1)).await;
        assert_eq!(info.unwrap().fresh_for(), seconds(15));
    }
    fleet.origin.commit(1, 2);
    sleep(seconds(15)).await;
    assert_eq!((page(a, 1).await, page(b, 1).await), (2, 2));
}

async fn what_is_made_from_a_stale_answer_is_not_stored(fleet: Fleet) {
    let config = format!("{FOLLOW}\n[caches.rows]\nttl = '10s'\nstale_if_error = '1h'");
    let a = &fleet.join(&config).await;
    a.read(1).await;
    sleep(seconds(11)).await;
    let failing = a.read_with(1, async { Err(Failure) });
    let (value, info) = with_info(can_with(a, 1, async { failing.await.unwrap().unwrap() })).await;
    assert_eq!((value, info.unwrap().is_stale()), (1, true));
    assert_eq!(can_with(a, 1, async { 7 }).await, 7);
}

async fn explain_lists_the_dependencies_at_both_levels(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    page(a, 1).await;
    let found = a.caches.explain("pages", "1").await.unwrap();
    for sighting in [found.l1(), found.l2()] {
        let inputs: Vec<_> = sighting.unwrap().depends_on().collect();
        assert_eq!(inputs, ["can:1", "roles:1"]);
    }
}

async fn an_l2_hit_takes_two_round_trips(fleet: Fleet) {
    let [a, b] = &fleet.join_all(FOLLOW).await;
    let sum = async {
        let mut sum = 0;
        for id in 1..=500 {
            sum += can(a, id).await;
        }
        sum
    };
    can_with(a, 0, sum).await;
    b.tap.fail(Fault::SlowCalls(millis(10)));

    let (answer, took) = timed(answered(can_with(b, 0, async { 0 }))).await;

    assert_eq!((answer, took), ((500, Level::L2), millis(20)));
    assert_eq!(b.tap.count(Op::Read), 1001);
}
