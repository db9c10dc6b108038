//! Behind a real shared cache.

use std::time::{Duration, SystemTime};

use cache_tests::server::wait_until;
use cache_web_tests::{Answer, Nginx};

use crate::service::{Framework, Service};

on_both! {
    nginx_keeps_only_public_responses,
    nginx_keeps_a_response_for_the_time_that_is_left_and_then_revalidates,
    nginx_keeps_a_response_per_language,
    a_browser_behind_nginx_keeps_a_response_no_longer_than_the_entry_is_fresh,
}

fn nginx_keeps_only_public_responses(framework: Framework) {
    let service = Service::start(framework, "");
    let nginx = Nginx::before(&service);
    for (options, second) in [
        ("public", "HIT"),
        ("shared_max_age", "HIT"),
        ("plain", "MISS"),
        ("max_age", "MISS"),
        ("public,no_cache", "MISS"),
        ("public,no_store", "MISS"),
    ] {
        let get = || nginx.get(&format!("/items/1/{options}"));
        assert_eq!(get().header("x-nginx"), "MISS", "{options}");
        assert_eq!(get().header("x-nginx"), second, "{options}");
    }
}

fn nginx_keeps_a_response_for_the_time_that_is_left_and_then_revalidates(framework: Framework) {
    let service = Service::start(framework, "");
    let nginx = Nginx::before(&service);
    let direct = service.get("/items/1/public");
    service.advance(298.0);
    let first = nginx.get("/items/1/public");
    assert_eq!(
        (first.header("age"), first.header("x-accel-expires")),
        ("298", "")
    );

    // The response lives for five minutes in all, which is past this wait.
    wait_until("nginx asks again", || {
        let answer = nginx.get("/items/1/public");
        assert_eq!(answer.text(), direct.text());
        answer.header("x-nginx") == "REVALIDATED"
    });
    let kept = nginx.get("/items/1/public");
    assert_eq!(kept.header("expires"), first.header("expires"));
    service.reprice(1, 250);
    wait_until("nginx has the new price", || {
        nginx.get("/items/1/public").json()["price"] == 250
    });
}

/// When a browser that has just received `answer` stops using it (RFC 9111, 4.2).
fn stale_at(answer: &Answer) -> SystemTime {
    let age = Duration::from_secs(answer.header("age").parse().unwrap());
    let born = answer.time("date").min(SystemTime::now() - age);
    born + Duration::from_secs(answer.lifetime())
}

fn a_browser_behind_nginx_keeps_a_response_no_longer_than_the_entry_is_fresh(framework: Framework) {
    const WAIT: Duration = Duration::from_secs(3);
    let service = Service::start(framework, "");
    assert_eq!(service.get("/items/1/public").status(), 200);
    service.advance(120.0);

    let proxies = ["", "proxy_pass_header Date;"].map(|it| Nginx::with_directives(&service, it));
    let cases = [
        ("/items/1/public", 180),
        ("/items/1/shared_max_age", 180),
        ("/items/1/public,max_age", 10),
    ];
    let before = SystemTime::now();
    for nginx in &proxies {
        for (path, _) in cases {
            assert_eq!(nginx.get(path).header("x-nginx"), "MISS");
        }
    }
    let stored = SystemTime::now();
    // nginx has no clock that a test can move.
    std::thread::sleep(WAIT);

    for (path, left) in cases {
        let left = Duration::from_secs(left);
        let [by_default, with_date] = [0, 1].map(|it| proxies[it].get(path));
        for hit in [&by_default, &with_date] {
            assert_eq!(hit.header("x-nginx"), "HIT");
            assert!(stale_at(hit) <= stored + left, "{path}: {hit:?}");
        }
        // Dates are rounded down to a second.
        assert!(stale_at(&with_date) + Duration::from_secs(1) >= before + left);
    }
}

fn nginx_keeps_a_response_per_language(framework: Framework) {
    let service = Service::start(framework, "");
    let nginx = Nginx::before(&service);
    let outcomes = ["en", "de", "en", "de"].map(|language| {
        let answer = nginx.get_with("/items/1/public,vary", &[("accept-language", language)]);
        answer.header("x-nginx").to_owned()
    });
    assert_eq!(outcomes, ["MISS", "MISS", "HIT", "HIT"]);
}
