//! Validators and conditional requests.

use cache_tests::server::Server;

use crate::service::{Framework, Service};

on_both! {
    preconditions_follow_rfc_9110,
    a_304_has_no_body_and_repeats_the_caching_headers,
    a_tag_follows_the_value_and_not_the_load,
    a_date_cannot_hide_a_change_within_its_second,
    head_is_a_read_and_post_is_not,
}

const ITEM: &str = "/items/1/vary";
const PAST: &str = "Sun, 06 Nov 1994 08:49:37 GMT";
const FUTURE: &str = "Fri, 31 Dec 9999 23:59:59 GMT";

fn preconditions_follow_rfc_9110(framework: Framework) {
    const NONE: &str = "if-none-match";
    const SINCE: &str = "if-modified-since";
    let service = Service::start(framework, "");
    let first = service.get(ITEM);
    let tag = first.header("etag");
    let (weak, list) = (&*format!("W/{tag}"), &*format!(r#""a,b", W/"c" ,{tag}"#));
    let cases: &[(&[(&str, &str)], u16)] = &[
        (&[(NONE, tag)], 304),
        (&[(NONE, weak)], 304),
        (&[(NONE, list)], 304),
        (&[(NONE, "*")], 304),
        (&[(NONE, r#""other""#), (NONE, tag)], 304),
        (&[(NONE, r#""other""#)], 200),
        (&[(NONE, tag.trim_matches('"'))], 200),
        (&[(NONE, r#""a b""#), (SINCE, FUTURE)], 200),
        (&[(NONE, r#"W/", ", ""#)], 200),
        (&[(NONE, "\"a"), (NONE, "b\"")], 200),
        (&[(SINCE, FUTURE)], 200),
        (&[(NONE, tag), (SINCE, PAST)], 304),
        (&[("if-match", list)], 200),
        (&[("if-match", "*")], 200),
        (&[("if-match", weak)], 412),
        (&[("if-match", r#""a b""#)], 412),
        (&[("if-match", r#""other""#), (NONE, tag)], 412),
        (&[("if-unmodified-since", PAST)], 200),
    ];
    for (headers, status) in cases {
        assert_eq!(
            service.get_with(ITEM, headers).status(),
            *status,
            "{headers:?}"
        );
    }
}

fn a_304_has_no_body_and_repeats_the_caching_headers(framework: Framework) {
    let service = Service::start(framework, "");
    let first = service.get(ITEM);
    assert_eq!(
        first.header("vary"),
        "accept-language, x-tenant, authorization, cookie"
    );
    service.advance(120.0);
    let again = service.get_with(ITEM, &[("if-none-match", first.header("etag"))]);
    assert_eq!((again.status(), again.text()), (304, ""));
    for name in ["etag", "cache-control", "vary"] {
        assert_eq!(again.header(name), first.header(name), "{name}");
    }
    assert_eq!(again.header("age"), "120");
    assert_eq!(again.header("content-length"), "");
}

fn a_tag_follows_the_value_and_not_the_load(framework: Framework) {
    let service = Service::start(framework, "");
    let first = service.get(ITEM);
    let ask = || service.get_with(ITEM, &[("if-none-match", first.header("etag"))]);
    service.reprice(1, 100);
    assert_eq!(ask().status(), 304);
    service.reprice(1, 250);
    assert_eq!(ask().json()["price"], 250);
}

fn a_date_cannot_hide_a_change_within_its_second(framework: Framework) {
    let service = Service::start(framework, "");
    let first = service.get(ITEM);
    assert_eq!(first.header("last-modified"), "");
    service.reprice(1, 250);
    let again = service.get_with(ITEM, &[("if-modified-since", first.header("date"))]);
    assert_eq!(again.json()["price"], 250);
}

fn head_is_a_read_and_post_is_not(framework: Framework) {
    let service = Service::start(framework, "");
    let (get, head) = (service.get(ITEM), service.send("HEAD", ITEM, &[], ""));
    assert_eq!((head.header("etag"), head.text()), (get.header("etag"), ""));
    let known = [("if-none-match", get.header("etag"))];
    let head = service.send("HEAD", ITEM, &known, "");
    assert_eq!((head.status(), head.header("content-length")), (304, ""));
    let post = service.send("POST", ITEM, &known, "{}");
    assert_eq!(
        (post.status(), post.header("cache-control")),
        (200, "no-store")
    );
}

#[test]
fn instances_agree_on_the_validators_of_a_value_with_hash_maps() {
    let redis = Server::start();
    let [a, b] = [Framework::Axum, Framework::Actix].map(|it| Service::on(it, &redis));
    let (from_a, from_b) = (a.get(ITEM), b.get(ITEM));
    assert_eq!(from_a.text(), from_b.text());
    assert_eq!(from_a.header("etag"), from_b.header("etag"));
    assert_eq!(from_a.json()["stock"]["town 19"]["3"], 3);
    let text = from_a.text();
    assert!(
        text.starts_with(
            r#"{"price":100,"weight":0.1,"stock":{"town 0":{"0":0,"1":1,"2":2,"3":3},"#
        )
    );
}
