//! `Cache-Control`, `Age` and `Cache-Status`.

use std::sync::atomic::Ordering::SeqCst;

use cache_tests::server::Server;
use cache_web_tests::Answer;

use crate::service::{Framework, Service};

on_both! {
    a_value_fresh_for_300_seconds_and_120_old_has_180_left,
    rounding_never_adds_time,
    a_limit_counts_from_now_and_only_shortens,
    the_application_can_demand_revalidation_or_forbid_storing,
    what_the_cache_did_not_keep_is_not_kept_downstream,
    a_stale_value_arrives_stale_with_what_is_left_of_its_windows,
    a_negative_entry_has_its_own_lifetime,
    a_client_can_be_allowed_to_refresh_or_bypass,
    a_value_that_is_no_json_is_an_unstored_error,
}

fn caching(answer: &Answer) -> [&str; 3] {
    ["cache-control", "age", "cache-status"].map(|name| answer.header(name))
}

fn a_value_fresh_for_300_seconds_and_120_old_has_180_left(framework: Framework) {
    let service = Service::start(framework, "");
    let miss = "cache-web; fwd=miss; stored; ttl=300";
    let first = service.get("/items/1/plain");
    assert_eq!(caching(&first), ["private, max-age=300", "0", miss]);
    assert_eq!(first.header("content-type"), "application/json");

    service.advance(120.0);
    let hit = "cache-web; hit; ttl=180; detail=l1";
    let private = service.get("/items/1/plain");
    assert_eq!(caching(&private), ["private, max-age=300", "120", hit]);
    assert_eq!(private.header("x-accel-expires"), "");
    let public = service.get("/items/1/public");
    assert_eq!(caching(&public), ["public", "120", hit]);
    assert_eq!(public.lifetime(), 300);
    assert_eq!(public.header("x-accel-expires"), "180");
}

fn rounding_never_adds_time(framework: Framework) {
    let service = Service::start(framework, "");
    assert_eq!(service.get("/items/1/plain").status(), 200);
    service.advance(120.5);
    let answer = service.get("/items/1/plain");
    assert_eq!(caching(&answer)[..2], ["private, max-age=299", "120"]);
}

fn a_limit_counts_from_now_and_only_shortens(framework: Framework) {
    let service = Service::start(framework, "");
    let limited = || service.get("/items/1/max_age,shared_max_age");
    let assert_lifetimes = |browser, shared: u64| {
        let answer = limited();
        assert_eq!(answer.lifetime(), browser);
        assert_eq!(caching(&answer)[0], format!("public, s-maxage={shared}"));
    };
    assert_lifetimes(10, 60);
    service.advance(120.0);
    assert_lifetimes(130, 180);
    assert_eq!(limited().header("x-accel-expires"), "60");
    service.advance(175.0);
    assert_lifetimes(300, 300);
}

fn the_application_can_demand_revalidation_or_forbid_storing(framework: Framework) {
    let service = Service::start(framework, r#"stale_if_error = "1h""#);
    for (options, control) in [
        ("no_cache", "no-cache, private"),
        ("public,no_cache", "no-cache, public"),
        ("public,no_store,no_cache", "no-store"),
    ] {
        let answer = service.get(&format!("/items/1/{options}"));
        assert_eq!(answer.header("cache-control"), control);
        assert_eq!(answer.header("x-accel-expires"), "");
    }
}

fn what_the_cache_did_not_keep_is_not_kept_downstream(framework: Framework) {
    let service = Service::start(framework, r#"stale_if_error = "1h""#);
    service.reprice(1, 0);
    let answer = service.get("/items/1/public");
    assert_eq!(caching(&answer), ["no-store", "0", "cache-web; fwd=miss"]);
    assert_eq!(answer.header("x-accel-expires"), "");
}

fn a_stale_value_arrives_stale_with_what_is_left_of_its_windows(framework: Framework) {
    let windows = "stale_while_revalidate = '20s'\nstale_if_error = '1h'";
    let service = Service::start(framework, windows);
    let control = "public, stale-while-revalidate=20, stale-if-error=3600";
    assert_eq!(caching(&service.get("/items/1/public"))[0], control);

    service.advance(400.0);
    service.items.failing.store(true, SeqCst);
    let stale = service.get("/items/1/public");
    let status = "cache-web; hit; ttl=-100; detail=l1";
    assert_eq!(caching(&stale), [control, "400", status]);
    assert_eq!(stale.lifetime(), 300);
    assert_eq!(stale.header("x-accel-expires"), "0");
}

fn a_negative_entry_has_its_own_lifetime(framework: Framework) {
    let service = Service::start(framework, "negative_ttl = '7s'");
    let answer = service.get_with("/items/404/plain", &[("if-none-match", "*")]);
    assert_eq!(answer.status(), 404);
    assert_eq!(caching(&answer)[0], "private, max-age=7");
}

fn a_client_can_be_allowed_to_refresh_or_bypass(framework: Framework) {
    let service = Service::start(framework, "");
    let read = |control| service.get_with("/items/1/text", &[("cache-control", control)]);
    assert_eq!(read("max-age=5").text(), "100");
    service.items.price.store(250, SeqCst);

    let bypassed = read("no-store");
    assert_eq!(bypassed.text(), "250");
    assert_eq!(
        caching(&bypassed),
        ["no-store", "", "cache-web; fwd=bypass"]
    );
    assert_eq!(read("max-age=nonsense").text(), "100");
    assert_eq!(read("no-cache").text(), "250");
    assert_eq!(service.get("/items/1/text").text(), "250");
}

fn a_value_that_is_no_json_is_an_unstored_error(framework: Framework) {
    let answer = Service::start(framework, "").get("/items/1/not_json");
    assert_eq!((answer.status(), caching(&answer)[0]), (500, "no-store"));
}

#[test]
fn an_entry_from_l2_says_so() {
    let redis = Server::start();
    let [a, b] = [Framework::Axum, Framework::Actix].map(|it| Service::on(it, &redis));
    assert!(caching(&a.get("/items/1/plain"))[2].starts_with("cache-web; fwd=miss; stored"));
    assert!(caching(&b.get("/items/1/plain"))[2].ends_with("; detail=l2"));
}
