//! One of each, on one Redis.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread;

use cache_tests::server::wait_until;

use crate::front::{Fleet, Front};

#[test]
fn an_update_through_one_is_seen_through_the_other() {
    let fleet = Fleet::start();
    let [axum, actix] = &fleet.fronts;
    for (writer, reader, cents) in [(axum, actix, 7), (actix, axum, 5)] {
        let german = || reader.get_with("/shops/acme/products/9", &[("accept-language", "de")]);
        let shelf = || reader.get("/shops/acme/shelves/1").json();
        let (old, _, _) = (reader.product(9), german(), shelf());
        let known = [("if-none-match", old.header("etag"))];
        assert_eq!(
            writer.get_with("/shops/acme/products/9", &known).status(),
            304
        );

        assert_eq!(writer.reprice("acme-clerk", &[(9, cents)]), 204);
        // These caches are strict, so there is nothing to wait for.
        assert_eq!(
            reader.get_with("/shops/acme/products/9", &known).json()["cents"],
            cents
        );
        assert_eq!(german().json()["cents"], cents);
        assert_eq!(shelf()[0]["cents"], cents);
    }
    let keys: Vec<String> = fleet.redis.command(&["KEYS", "*tokens*"]);
    assert!(
        !keys.is_empty() && !keys.concat().contains("clerk"),
        "{keys:?}"
    );
}

#[test]
fn views_add_up_across_both_and_none_is_promised_without_redis() {
    let fleet = Fleet::start();
    for front in fleet.fronts.iter().cycle().take(9) {
        assert!(front.view(7));
    }
    assert_eq!(fleet.fronts.each_ref().map(|it| it.views(7)), [9, 9]);
    fleet.redis.kill();
    assert_eq!(fleet.fronts.each_ref().map(|it| it.view(7)), [false; 2]);
}

#[test]
fn the_scraped_counts_match_the_requests_made() {
    let fleet = Fleet::start();
    let count = |prefix| fleet.fronts.each_ref().map(|it| it.scrape().count(prefix));
    let (reads, loads) = (
        r#"cache_requests_total{cache="products""#,
        r#"cache_loads_total{cache="products""#,
    );
    let (reads_before, loads_before) = (count(reads), count(loads));
    thread::scope(|threads| {
        // Eight connections to each reach all of actix's workers.
        for front in fleet.fronts.iter().cycle().take(16) {
            threads.spawn(move || {
                for id in (101..=125).chain(101..=125) {
                    assert_eq!(front.cents(id), 1000 + u64::from(id));
                }
            });
        }
    });
    assert_eq!(count(reads), reads_before.map(|it| it + 400));
    assert_eq!(count(r#"cache_requests_total{cache="tenants""#), [400, 400]);
    let fleet_wide = |counts: [i64; 2]| counts[0] + counts[1];
    assert_eq!(fleet_wide(count(loads)) - fleet_wide(loads_before), 25);
}

#[test]
fn killing_redis_under_load_fails_no_request() {
    let fleet = Fleet::start();
    let (stop, rounds) = (AtomicBool::new(false), AtomicU32::new(0));
    let customer = |front: &Front, own: u32| {
        let mut cents = 0;
        while !stop.load(SeqCst) {
            cents += 1;
            assert_eq!(front.reprice("acme-clerk", &[(own, cents)]), 204);
            assert_eq!(front.cents(own), cents);
            let round = rounds.fetch_add(1, SeqCst);
            for step in 0..10 {
                assert_eq!(front.product((round * 10 + step) % 300 + 1).status(), 200);
            }
            assert_eq!(front.get("/shops/acme/shelves/1").status(), 200);
            front.view(own);
            front.views(own);
            assert_eq!(front.internal.get("/cache/health").status(), 200);
        }
        (own, cents)
    };
    let keep_up_load = || {
        let enough = rounds.load(SeqCst) + 24;
        wait_until("requests are answered", || rounds.load(SeqCst) >= enough);
    };
    let last_prices = thread::scope(|threads| {
        let customers = [1, 2, 3, 4].map(|own| {
            let front = &fleet.fronts[own as usize % 2];
            threads.spawn(move || customer(front, own))
        });
        let outage = threads.spawn(|| {
            keep_up_load();
            fleet.redis.kill();
            fleet.fronts.iter().for_each(|it| it.wait_for_state("down"));
            keep_up_load();
            fleet.redis.restart();
            fleet
                .fronts
                .iter()
                .for_each(|it| it.wait_for_state("healthy"));
            keep_up_load();
        });
        let outage = outage.join();
        stop.store(true, SeqCst);
        outage.unwrap();
        customers.map(|it| it.join().unwrap())
    });
    for (id, cents) in last_prices {
        assert_eq!(fleet.fronts.each_ref().map(|it| it.cents(id)), [cents; 2]);
    }
}
