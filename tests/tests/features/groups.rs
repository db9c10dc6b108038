//! Tags, clears, soft purges and versions.

use cache_core::{Cache, cache_evict, cacheable};
use cache_tests::rig::{Failure, Fleet, Gate, Hearing, Instance, Op, eventually, seconds};
use cache_tests::run_on;

run_on! {
    [memory, redis] a_tag_drops_its_entries_in_every_cache_and_no_others,
    [memory, redis] a_load_in_progress_does_not_survive_its_group,
    [memory, redis] a_put_after_a_clear_leaves_a_miss_until_its_instance_has_heard,
    [local, memory, redis] an_entry_without_the_readers_tags_is_a_miss,
    [memory, redis] a_body_names_further_targets_for_the_same_message,
    [redis] a_group_costs_redis_the_same_for_ten_entries_as_for_ten_thousand,
    [redis] a_stamp_that_redis_evicts_revives_nothing_and_each_expires,
    [memory] reads_keep_their_stamps_in_use_at_most_once_a_second,
    [redis] redis_sees_the_stamp_of_a_tag_in_use,
    [memory, redis] a_purged_value_can_stand_in_and_an_evicted_one_never,
    [memory, redis] a_new_version_retires_entries_and_still_shares_evictions,
}

fn shelved(on: &Instance, cache: &str, shelf: u64) -> Cache<u64> {
    on.caches.cache(cache).with_tag(&("shelf", shelf))
}

async fn reads_keep_their_stamps_in_use_at_most_once_a_second(fleet: Fleet) {
    let a = fleet.join("l1 = false").await;
    for _ in 0..600 {
        a.read(1).await;
        tokio::time::sleep(seconds(1) / 10).await;
    }
    assert!((40..=61).contains(&a.tap.count(Op::Stamps)));
    tokio::time::sleep(seconds(1)).await;
    a.tap.take_calls();
    tokio::time::sleep(seconds(60)).await;
    assert_eq!(a.tap.take_calls(), []);
}

async fn redis_sees_the_stamp_of_a_tag_in_use(fleet: Fleet) {
    let a = fleet.join("l1 = false").await;
    let rows = a
        .rows()
        .with_tags_from(|row, tags| tags.add(&("shelf", row)));
    rows.put(&1, 3).await;
    let idle = || {
        fleet
            .server()
            .command::<u64>(&["OBJECT", "IDLETIME", "shop:{shop}:tag:shelf:3"])
    };
    eventually("the stamp is idle", async || idle() >= 3).await;
    assert_eq!(rows.get(&1).await, Some(3));
    eventually("the stamp is in use", async || idle() < 3).await;
}

async fn evict_shelf(on: &Instance, shelf: u64) {
    on.caches.invalidate().tag(&("shelf", shelf)).await;
}

async fn a_tag_drops_its_entries_in_every_cache_and_no_others(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    let entries = [("details", 1), ("listings", 1), ("listings", 2)];
    for (cache, shelf) in entries {
        shelved(&b, cache, shelf)
            .get_or_load(&shelf, async || 1)
            .await;
    }
    evict_shelf(&a, 1).await;
    b.hears(&a).await;
    for (cache, shelf) in entries {
        for instance in [&a, &b] {
            let found = instance.caches.cache::<u64>(cache).get(&shelf).await;
            assert_eq!(found.is_some(), shelf == 2);
        }
    }
    let counts = [a, b].map(|it| it.caches.stats().tags().clone());
    assert_eq!(counts.map(|it| (it.sent, it.received)), [(1, 0), (0, 1)]);
}

#[cacheable(cache = "rows", key = id, tags = |_| [("shelf", id)], manager = on.caches)]
async fn tagged_by_result(on: Instance, id: u64, gate: Gate) -> u64 {
    let version = on.origin.load(id);
    gate.pass().await;
    version
}

#[cacheable(cache = "rows", key = id, tags = [("shelf", id)], manager = on.caches)]
async fn tagged_by_argument(on: Instance, id: u64, gate: Gate) -> u64 {
    let version = on.origin.load(id);
    gate.pass().await;
    version
}

async fn a_load_in_progress_does_not_survive_its_group(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    for id in 0..8 {
        // Half of the loaders never hear of it.
        let (gate, deaf) = (Gate::default(), id % 2 == 1);
        let load = match id / 2 {
            0 => {
                gate.clone()
                    .stop(tagged_by_result(a.clone(), id, gate))
                    .await
            }
            _ => {
                gate.clone()
                    .stop(tagged_by_argument(a.clone(), id, gate))
                    .await
            }
        };
        a.tap.hear(if deaf {
            Hearing::MissesOneWrite
        } else {
            Hearing::Sound
        });
        match id / 2 {
            0 | 1 => evict_shelf(&b, id).await,
            2 => _ = b.rows().clear().await,
            _ => _ = b.caches.clear().await,
        }
        load.finish().await;
        assert_eq!(fleet.in_l2(id).await, None, "{id}");
        a.hears(&b).await;
        assert_eq!(a.peek(id).await, None, "{id}");
    }
}

async fn a_put_after_a_clear_leaves_a_miss_until_its_instance_has_heard(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    shelved(&a, "rows", 1).put(&1, 1).await;
    a.tap.hear(Hearing::Lagging);
    b.caches.invalidate().all("rows").tag(&("shelf", 1)).await;
    shelved(&a, "rows", 1).put(&1, 2).await;
    assert_eq!(fleet.in_l2(1).await, None);
    a.tap.hear(Hearing::Sound);
    a.hears(&b).await;
    shelved(&a, "rows", 1).put(&1, 3).await;
    assert_eq!(fleet.in_l2(1).await, Some(3));
}

async fn an_entry_without_the_readers_tags_is_a_miss(fleet: Fleet) {
    let a = fleet.join("").await;
    a.save(1, 2).await;
    assert_eq!(
        (a.peek(1).await, shelved(&a, "rows", 1).get(&1).await),
        (Some(2), None)
    );
}

#[cache_evict(cache = "rows", key = id, manager = on.caches)]
async fn move_off(on: &Instance, id: u64, shelf_it_left: u64) {
    on.caches
        .invalidate()
        .tag(&("shelf", shelf_it_left))
        .after_body();
}

async fn a_body_names_further_targets_for_the_same_message(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    shelved(&b, "listings", 3).put(&3, 1).await;
    move_off(&a, 1, 3).await;
    b.hears(&a).await;
    assert_eq!(a.tap.take_calls(), [Op::Write]);
    assert_eq!(shelved(&b, "listings", 3).get(&3).await, None);
}

async fn a_group_costs_redis_the_same_for_ten_entries_as_for_ten_thousand(fleet: Fleet) {
    let (a, server) = (fleet.join("").await, fleet.server());
    let mut costs = Vec::new();
    for entries in [10, 10_000] {
        shelved(&a, "rows", 1)
            .put_many((0..entries).map(|id| (id, id)))
            .await;
        server.run(&["CONFIG", "RESETSTAT"]);
        a.proxy().take_calls();
        evict_shelf(&a, 1).await;
        a.rows().clear().await;
        a.caches.clear().await;
        let commands: String = server.command(&["INFO", "commandstats"]);
        assert!(!commands.contains("scan") && !commands.contains("cmdstat_keys"));
        let deletes = commands
            .split("cmdstat_del:")
            .nth(1)
            .unwrap()
            .split(',')
            .next();
        costs.push((a.proxy().take_calls().len(), deletes.unwrap().to_owned()));
        assert_eq!(a.peek(entries - 1).await, None);
    }
    assert_eq!(costs[0], costs[1]);
}

async fn a_stamp_that_redis_evicts_revives_nothing_and_each_expires(fleet: Fleet) {
    let (a, server) = (fleet.join("").await, fleet.server());
    let stamp = "shop:{shop}:tag:shelf:1";
    shelved(&a, "rows", 1).put(&1, 1).await;
    evict_shelf(&a, 1).await;
    shelved(&a, "rows", 1).put(&2, 1).await;
    assert!(server.command::<i64>(&["PTTL", stamp]) > 0);
    server.run(&["DEL", stamp]);
    assert_eq!((fleet.in_l2(1).await, fleet.in_l2(2).await), (None, None));

    evict_shelf(&a, 404).await;
    assert!(!server.command::<bool>(&["EXISTS", "shop:{shop}:tag:shelf:404"]));
}

async fn a_purged_value_can_stand_in_and_an_evicted_one_never(fleet: Fleet) {
    let [a, b] = fleet.join_all("stale_if_error = '1h'").await;
    for id in 0..6 {
        shelved(&b, "rows", id).get_or_load(&id, async || 1).await;
        let invalidate = match id / 2 {
            0 => a.caches.invalidate().key("rows", &id),
            1 => a.caches.invalidate().tag(&("shelf", id)),
            _ => a.caches.invalidate().all("rows"),
        };
        let soft = id % 2 == 0;
        if soft { invalidate.soft() } else { invalidate }.await;
        b.hears(&a).await;
        for instance in [&a, &b] {
            assert_eq!(instance.peek(id).await, None);
            let answer = instance.read_with(id, async { Err(Failure) }).await;
            assert_eq!(answer.ok(), soft.then_some(Some(1)), "{id}");
        }
    }
    assert_eq!(
        (a.stats().purges, a.stats().evicts, a.stats().clears),
        (1, 1, 2)
    );
}

async fn a_new_version_retires_entries_and_still_shares_evictions(fleet: Fleet) {
    let (old, new) = (fleet.join("").await, fleet.join("version = 2").await);
    old.read(1).await;
    assert_eq!(
        new.read_with(1, async { Ok(Some(100)) }).await,
        Ok(Some(100))
    );
    assert_eq!((old.read(1).await, fleet.in_l2(1).await), (1, None));
    old.update(1, 2).await;
    new.hears(&old).await;
    assert_eq!(new.peek(1).await, None);
}
