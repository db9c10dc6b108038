//! Behind a real shared cache.

use cache_tests::server::wait_until;
use cache_web_tests::Nginx;

use crate::service::{Framework, Service};

on_both! {
    nginx_keeps_only_public_responses,
    nginx_keeps_a_response_for_the_time_that_is_left_and_then_revalidates,
    nginx_keeps_a_response_per_language,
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

    // Going by `max-age` alone, nginx would answer for five minutes, which is past this wait.
    wait_until("nginx asks again", || {
        let answer = nginx.get("/items/1/public");
        assert_eq!(answer.text(), direct.text());
        answer.header("x-nginx") == "REVALIDATED"
    });
    service.reprice(1, 250);
    wait_until("nginx has the new price", || {
        nginx.get("/items/1/public").json()["price"] == 250
    });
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
