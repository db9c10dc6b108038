//! The keys that the page offers for one that has no entry.

use cache_tests::server::Server;
use cache_web::Monitor;
use serde::Serialize;

use super::tab::{Tab, assert_has, read};
use crate::monitor::guarded;
use crate::service::{Framework, Service};

#[derive(Serialize)]
enum Language {
    #[serde(rename = "en")]
    English,
    Danish,
}

#[test]
fn a_mistyped_key_leads_to_the_cached_one_in_either_level() {
    let redis = Server::start();
    let settings = "[caches.remote]\nl1 = false";
    let service = Service::new(Framework::Axum, settings, Some(&redis), guarded);
    for cache in ["products", "remote"] {
        read(&service, cache, [("acme", 7, Language::English)]);
        read(&service, cache, [("42", 8, Language::Danish)]);
    }
    read(&service, "users", ["Ann@Example.com"]);
    let mut page = Tab::open(&service.url("/cache"));
    for (cache, typed, near) in [
        ("remote", "acme:7:#En", "acme:7:#en"),
        ("remote", "ACME:7:en", "acme:7:#en"),
        ("remote", "42:8:danish", "~42:8:#Danish"),
        ("users", "ann@example.com", "Ann@Example.com"),
        ("products", "acme:7", "acme:7:#en"),
        ("products", "acme:7:#Danish", "acme:7:#en"),
        ("products", "web:products:acme:7:#En", "acme:7:#en"),
        ("products", "acme:7:#En", "acme:7:#en"),
    ] {
        assert_has(&page.look_up(cache, typed), "Keys match exactly");
        assert_eq!(page.seen("#near-keys"), near, "{typed}");
        assert_eq!(page.seen("#commands"), "");
    }
    page.evaluate("document.querySelector('#near-keys button').click()");
    let answer = page.answer();
    assert!(answer.starts_with("acme:7:#en in products"), "{answer}");
    assert_has(&answer, "L1 Entry value");
}

#[test]
fn near_keys_are_few_and_tell_no_more_than_a_lookup_would() {
    let service = Service::new(Framework::Axum, "", None, |caches| {
        Monitor::new(caches).explain_if(|inquiry| async move { inquiry.key() != "Root" })
    });
    read(&service, "users", ["Root", "ROOT", "rOOt"]);
    service.runtime.block_on(async {
        let users = service.items.caches.cache::<u8>("users");
        users.evict(&"rOOt").await;
    });
    read(&service, "sessions", [("ann", "token")]);
    let flags = |n: u8| (7, n & 1 > 0, n & 2 > 0, n & 4 > 0, n & 8 > 0, n & 16 > 0);
    read(&service, "filters", (0..32).map(flags));

    let mut page = Tab::open(&service.url("/cache"));
    page.look_up("users", "root");
    assert_eq!(page.seen("#near-keys"), "ROOT");
    for guess in ["ann", "ann:toke", "ann:tokem", "ann:#token:1", "ann:#Any"] {
        page.look_up("sessions", guess);
        assert_eq!(page.seen("#near-keys"), "", "{guess}");
    }
    page.look_up("filters", "7");
    assert_eq!(page.seen("#near-keys").split(' ').count(), 16);
}

#[test]
fn a_key_that_another_instance_may_have_in_its_l1_can_be_evicted() {
    let redis = Server::start();
    let service = Service::new(Framework::Axum, "l2 = false", Some(&redis), guarded);
    read(&service, "products", [(7, Language::English)]);
    let mut page = Tab::open(&service.url("/cache"));
    page.look_up("products", "7:#Danish");
    assert_eq!(page.seen("#near-keys"), "7:#en");
    assert_has(&page.seen("#commands"), "evict");
}
