//! The setting, the bound, and inner reads that leave nothing in L2 to check.

use std::collections::HashMap;

use cache_core::{Level, cacheable};
use cache_tests::rig::{Failure, Fleet, Instance, seconds};
use cache_tests::run_on;

use super::{FOLLOW, answered, can, can_with, in_l2, page, revoke, role};

run_on! {
    [memory] with_the_setting_off_the_outer_entry_stays,
    [memory] nor_is_what_is_made_from_any_other_read_that_cannot_be_followed,
    [memory] past_the_limit_the_value_is_not_stored_nor_what_is_made_from_it,
    [memory] what_is_made_from_an_entry_that_l2_lacks_stays_in_l1,
    [memory] so_does_what_is_made_from_a_get_that_missed,
    [memory] what_is_made_from_a_failed_or_bypassed_read_is_not_stored,
    [memory] a_large_batch_of_nested_reads_stays_in_l1,
    [memory] an_outer_entry_still_stands_in_for_a_failed_load_after_the_inner_one_has_expired,
}

async fn with_the_setting_off_the_outer_entry_stays(fleet: Fleet) {
    let a = &fleet.join("[caches.can]\nfollow_nested = false").await;
    can(a, 1).await;
    revoke(a, 1).await;
    assert_eq!(answered(can(a, 1)).await, (1, Level::L1));
    assert_eq!(fleet.logs.count("follow_nested"), 0);
}

async fn past_the_limit_the_value_is_not_stored_nor_what_is_made_from_it(fleet: Fleet) {
    #[cacheable(cache = "reports", key = rows, manager = on.caches)]
    async fn report(on: &Instance, rows: u64) -> u64 {
        let load = async |ids: Vec<u64>| ids.into_iter().map(|id| (id, 1)).collect();
        let _: HashMap<_, _> = on.rows().get_many(0..rows, load).await;
        on.origin.load(0)
    }

    let a = &fleet.join(FOLLOW).await;
    // Their cache is the last of the 10,000.
    report(a, 9_999).await;
    assert_eq!(in_l2(&fleet, "reports", 9_999).await, Some(1));

    for _ in 0..2 {
        assert_eq!(
            answered(can_with(a, 1, report(a, 10_000))).await,
            (1, Level::Origin)
        );
    }
    assert_eq!(
        (fleet.origin.loads(), a.stats_of("reports").unstorable),
        (3, 2)
    );
    let log = fleet.logs.text();
    let warnings = log.lines().filter(|it| it.contains("more than 10000"));
    assert_eq!(
        warnings
            .filter(|it| it.contains("cache=\"reports\" cause"))
            .count(),
        1
    );
}

async fn what_is_made_from_an_entry_that_l2_lacks_stays_in_l1(fleet: Fleet) {
    let config = format!("{FOLLOW}\n[caches.roles]\nl2 = false");
    let [a, b] = &fleet.join_all(&config).await;
    page(a, 1).await;
    assert_eq!(answered(page(a, 1)).await, (1, Level::L1));
    assert_eq!(in_l2(&fleet, "pages", 1).await, None);
    revoke(b, 1).await;
    a.hears(b).await;
    assert_eq!(page(a, 1).await, 2);
}

async fn so_does_what_is_made_from_a_get_that_missed(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    let outer = || can_with(a, 1, async { a.peek(1).await.unwrap_or(0) });
    assert_eq!(
        (outer().await, answered(outer()).await),
        (0, (0, Level::L1))
    );
    assert_eq!(in_l2(&fleet, "can", 1).await, None);
    a.save(1, 2).await;
    assert_eq!(outer().await, 2);
}

/// Neither read gives an entry, which alone would tell of its tags and its own nested reads.
async fn what_is_made_from_a_failed_or_bypassed_read_is_not_stored(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    let outer = || {
        let refuse = async {
            role(a, 1)
                .await
                .filter(|&it| it > 1)
                .map(Some)
                .ok_or(Failure)
        };
        can_with(a, 1, async {
            a.read_with(1, refuse).await.map_or(0, |_| 1)
        })
    };
    assert_eq!(outer().await, 0);
    revoke(a, 1).await;
    assert_eq!(outer().await, 1);

    let b = &fleet
        .join(&format!("{FOLLOW}\n[caches.roles]\nbypass = true"))
        .await;
    page(b, 3).await;
    fleet.origin.commit(3, 2);
    assert_eq!(page(b, 3).await, 2);
}

async fn nor_is_what_is_made_from_any_other_read_that_cannot_be_followed(fleet: Fleet) {
    #[cacheable(cache = "roles", key = id, condition = false, manager = on.caches)]
    async fn uncached(on: &Instance, id: u64) -> u64 {
        on.origin.load(id)
    }

    #[cacheable(cache = "roles", for id in ids, key = id, condition = false, manager = on.caches)]
    async fn uncached_batch(on: &Instance, ids: Vec<u64>) -> HashMap<u64, u64> {
        ids.into_iter().map(|id| (id, on.origin.load(id))).collect()
    }

    let [a, other_manager] = &fleet.join_all(FOLLOW).await;
    role(other_manager, 4).await;
    for version in [1, 2] {
        let values = [
            can_with(a, 1, uncached(a, 1)).await,
            can_with(a, 2, async { uncached_batch(a, vec![2]).await[&2] }).await,
            can_with(a, 3, async { role(other_manager, 3).await.unwrap() }).await,
            can_with(a, 4, async { role(other_manager, 4).await.unwrap() }).await,
        ];
        assert_eq!(values, [version; 4]);
        for id in 1..=4 {
            revoke(other_manager, id).await;
        }
    }
    assert_eq!(a.stats_of("can").l1_entries, 0);
    assert_eq!(fleet.logs.count("set `follow_nested = false`"), 1);
}

async fn a_large_batch_of_nested_reads_stays_in_l1(fleet: Fleet) {
    #[cacheable(cache = "views", for id in ids, key = id, manager = on.caches)]
    async fn views(on: &Instance, ids: Vec<u64>) -> HashMap<u64, u64> {
        let load =
            async |ids: Vec<u64>| ids.into_iter().map(|id| (id, on.origin.load(id))).collect();
        on.rows().get_many(ids, load).await
    }

    let a = &fleet.join(FOLLOW).await;
    views(a, (0..100).collect()).await;
    assert_eq!(in_l2(&fleet, "views", 0).await, Some(1));

    for _ in 0..2 {
        views(a, (100..600).collect()).await;
    }
    assert_eq!(in_l2(&fleet, "views", 100).await, None);
    let stats = a.stats_of("views");
    assert!(stats.loads == 2 && stats.l1_bytes < 100_000, "{stats:?}");
    assert_eq!(fleet.logs.count("stay in L1"), 1);
    a.update(599, 2).await;
    assert_eq!(views(a, vec![599]).await[&599], 2);
}

async fn an_outer_entry_still_stands_in_for_a_failed_load_after_the_inner_one_has_expired(
    fleet: Fleet,
) {
    let config = format!("{FOLLOW}\nttl = '10s'\n[caches.rows]\nstale_if_error = '1h'");
    let a = &fleet.join(&config).await;
    a.read_with(1, async { Ok(role(a, 1).await) })
        .await
        .unwrap();
    tokio::time::sleep(seconds(60)).await;
    let failing = || a.read_with(1, async { Err(Failure) });
    assert_eq!(failing().await, Ok(Some(1)));
    revoke(a, 1).await;
    assert_eq!(failing().await, Err(Failure));
}
