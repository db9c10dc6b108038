//! The default, the bound, and inner reads that leave nothing in L2 to check.

use std::collections::HashMap;

use cache_core::{Level, cacheable};
use cache_tests::rig::{Failure, Fleet, Instance};
use cache_tests::run_on;

use super::{FOLLOW, answered, can, can_with, in_l2, page, revoke, role};

run_on! {
    [memory] by_default_the_outer_entry_stays_and_one_warning_names_both_functions,
    [memory] a_stated_setting_is_not_warned_of,
    [memory] past_the_limit_the_value_is_not_stored_nor_what_is_made_from_it,
    [memory] what_is_made_from_an_entry_that_l2_lacks_stays_in_l1,
    [memory] so_does_what_is_made_from_a_failed_read,
}

async fn by_default_the_outer_entry_stays_and_one_warning_names_both_functions(fleet: Fleet) {
    let a = &fleet.join("").await;
    _ = (can(a, 1).await, can(a, 2).await);
    revoke(a, 1).await;
    assert_eq!(answered(can(a, 1)).await, (1, Level::L1));
    assert_eq!(fleet.logs.count("follow_nested"), 1);
    let log = fleet.logs.text();
    let warning = log.lines().find(|it| it.contains("follow_nested")).unwrap();
    assert!(
        warning.contains("nested::can") && warning.contains("nested::role"),
        "{warning}"
    );
}

async fn a_stated_setting_is_not_warned_of(fleet: Fleet) {
    for (id, config) in [
        (1, "follow_nested = false"),
        (2, "[caches.pages]\nfollow_nested = true"),
    ] {
        page(&fleet.join(config).await, id).await;
    }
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
    for (id, setting) in [(1, "l2 = false"), (2, "bypass = true")] {
        let config = format!("{FOLLOW}\n[caches.roles]\n{setting}");
        let [a, b] = &fleet.join_all(&config).await;
        page(a, id).await;
        assert_eq!(answered(page(a, id)).await, (1, Level::L1));
        assert_eq!(in_l2(&fleet, "pages", id).await, None);
        revoke(b, id).await;
        a.hears(b).await;
        assert_eq!(page(a, id).await, 2);
    }
}

async fn so_does_what_is_made_from_a_failed_read(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    let body = async {
        a.read_with(1, async { Err(Failure) }).await.unwrap_err();
        role(a, 1).await.unwrap()
    };
    can_with(a, 1, body).await;
    assert_eq!(in_l2(&fleet, "can", 1).await, None);
    a.update(1, 2).await;
    assert_eq!(can_with(a, 1, async { 7 }).await, 7);
}
