//! A value goes when the settings of a cache that it was made from no longer allow that input.

use cache_core::{Level, Settings, cacheable};
use cache_tests::rig::{Fault, Fleet, Instance, seconds};
use cache_tests::run_on;
use tokio::time::sleep;

use super::{FOLLOW, answered, can_with, page};

run_on! {
    [memory] a_reload_of_the_inner_cache_reaches_both_levels,
    [memory] so_does_a_restart_with_those_settings,
    [memory] a_reload_of_another_cache_keeps_the_value,
    [memory] a_version_in_an_attribute_counts_before_that_has_run,
    [memory] so_does_that_of_a_handle_that_the_body_makes,
    [memory] a_reader_with_a_shorter_ttl_that_no_load_uses_costs_one_load,
    [memory] an_instance_that_is_cut_off_goes_by_the_inner_caches_limit,
}

const CHANGES: [&str; 4] = [
    "version = 1",
    "bypass = true",
    "ttl = '5s'",
    "consistency = 'strict'",
];

/// Has `on` cache a page, and then changes its role with no evict.
async fn outdate(on: &Instance, id: u64) {
    page(on, id).await;
    on.origin.commit(id, 2);
    sleep(seconds(6)).await;
    assert_eq!(answered(page(on, id)).await, (1, Level::L1));
}

async fn a_reload_of_the_inner_cache_reaches_both_levels(fleet: Fleet) {
    for (id, change) in (1..).zip(&CHANGES[..3]) {
        let [writer, reader] = &fleet.join_all(FOLLOW).await;
        outdate(writer, id).await;
        assert_eq!(answered(page(reader, id)).await, (1, Level::L2));
        let config = fleet.config(&format!("{FOLLOW}\n[caches.roles]\n{change}"));
        for on in [reader, writer] {
            on.caches.reload(config.clone()).unwrap();
            assert_eq!(page(on, id).await, 2, "{change}");
        }
    }
}

async fn so_does_a_restart_with_those_settings(fleet: Fleet) {
    for (id, change) in (1..).zip(CHANGES) {
        outdate(&fleet.join(FOLLOW).await, id).await;
        let restarted = &fleet
            .join(&format!("{FOLLOW}\n[caches.roles]\n{change}"))
            .await;
        let expected = if change.contains("strict") { 1 } else { 2 };
        assert_eq!(
            answered(page(restarted, id)).await,
            (expected, Level::Origin),
            "{change}"
        );
    }
}

async fn a_reload_of_another_cache_keeps_the_value(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    page(a, 1).await;
    let config =
        format!("{FOLLOW}\n[caches.rows]\nversion = 1\n[caches.roles]\nstale_if_error = '1h'");
    a.caches.reload(fleet.config(&config)).unwrap();
    assert_eq!(answered(page(a, 1)).await, (1, Level::L1));
}

async fn a_version_in_an_attribute_counts_before_that_has_run(fleet: Fleet) {
    #[cacheable(cache = "cents", key = (), version = 1, manager = on.caches)]
    async fn cents(on: &Instance) -> u64 {
        300
    }

    let old = &fleet.join("[caches.cents]\nversion = 0").await;
    let euros = old.caches.cache::<u64>("cents");
    assert_eq!(
        can_with(old, 1, euros.get_or_load(&(), async || 3)).await,
        3
    );

    for level in [Level::Origin, Level::L2] {
        let new = &fleet.join("").await;
        assert_eq!(answered(can_with(new, 1, cents(new))).await, (300, level));
    }
}

async fn so_does_that_of_a_handle_that_the_body_makes(fleet: Fleet) {
    for (version, price) in [(0, 3), (1, 300)] {
        let on = &fleet.join("").await;
        let body = async {
            let prices = on
                .caches
                .cache("by hand")
                .with_settings(Settings::new().version(version));
            prices.get_or_load(&(), async || price).await
        };
        assert_eq!(can_with(on, 1, body).await, price);
    }
}

async fn a_reader_with_a_shorter_ttl_that_no_load_uses_costs_one_load(fleet: Fleet) {
    #[cacheable(cache = "lasting", key = (), ttl = "1h", manager = on.caches)]
    async fn lasting(on: &Instance) -> u64 {
        1
    }

    let config = "ttl = '10s'\n[caches.can]\nl1 = false\nttl = '1h'";
    let [a, b] = &fleet.join_all(config).await;
    can_with(a, 1, lasting(a)).await;
    let _with_the_default_ttl = b.caches.cache::<u64>("lasting");
    sleep(seconds(20)).await;
    for _ in 0..3 {
        can_with(b, 1, lasting(b)).await;
    }
    assert_eq!(b.stats_of("can").loads, 1);
}

async fn an_instance_that_is_cut_off_goes_by_the_inner_caches_limit(fleet: Fleet) {
    let config = format!("{FOLLOW}\noutage_ttl = '1h'\n[caches.roles]\noutage_ttl = 'off'");
    let [writer, reader] = &fleet.join_all(&config).await;
    for on in [writer, reader, writer, reader] {
        page(on, 1).await;
    }
    fleet.origin.commit(1, 2);
    for on in [writer, reader] {
        on.tap.fail(Fault::Dead);
    }
    sleep(seconds(6)).await;
    assert_eq!((page(writer, 1).await, page(reader, 1).await), (2, 2));
}
