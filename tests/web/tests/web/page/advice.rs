//! What the page makes of the causes of misses, and of the audit.

use std::iter::repeat_n;
use std::sync::atomic::Ordering::SeqCst;

use cache_tests::server::{Server, wait_until};
use cache_web::Monitor;

use super::tab::{Tab, assert_has, read};
use crate::service::{Framework, Service};

#[test]
fn the_advice_names_the_setting_behind_most_misses() {
    let settings = "[caches.brief]
        l1_ttl = '1s'
        [caches.capped]
        ttl = '1s'
        [caches.few_entries]
        l1_max_entries = 5
        [caches.few_bytes]
        l1_max_bytes = 20
        [caches.large]
        max_value_bytes = 1";
    let service = Service::start(Framework::Axum, settings);
    let large = service.items.caches.cache::<String>("large");
    read(&service, "quiet", 0..99);
    read(&service, "good", repeat_n(0, 5000));
    read(&service, "new", 0..100);
    for _ in 0..5 {
        for cache in ["brief", "capped", "cleared"] {
            read(&service, cache, 0..20);
        }
        for cache in ["few_entries", "few_bytes"] {
            read(&service, cache, 0..400);
        }
        for key in 0..20 {
            service
                .runtime
                .block_on(large.get_or_load(&key, || async { "long".repeat(9) }));
        }
        service
            .runtime
            .block_on(service.items.caches.cache::<u8>("cleared").clear());
        service.advance(2.0);
    }

    let mut page = Tab::open(&service.url("/cache"));
    for (cache, advice) in [
        ("quiet", "too few reads"),
        (
            "good",
            "Since the start, the hit rate is good: there is nothing to change.",
        ),
        (
            "new",
            "an estimated 100% of misses were of keys not seen before or values not stored",
        ),
        (
            "brief",
            "an estimated 80% of misses were of expired entries: raise l1_ttl (now 1s),",
        ),
        ("capped", "raise l1_ttl (now 1s) and l2_ttl (now 1s)"),
        ("cleared", "of invalidated entries"),
        ("few_entries", "raise l1_max_entries (now 5)"),
        ("few_bytes", "raise l1_max_bytes"),
        ("large", "raise max_value_bytes"),
    ] {
        assert_has(&page.on_card(cache, ".advice"), advice);
    }
    assert_eq!(page.text(".cache [data-show=l1_expired]"), "80%");

    read(&service, "good", 1..101);
    page.refresh();
    let advice = page.on_card("good", ".advice");
    assert!(
        advice.starts_with("In the last ") && advice.contains("not seen before"),
        "{advice}"
    );
}

#[test]
fn the_advice_on_invalidations_follows_the_settings() {
    let settings = "[caches.soft]
        stale_while_revalidate = '1m'
        [caches.flat]
        follow_nested = false";
    let service = Service::start(Framework::Axum, settings);
    let caches = ["plain", "soft", "flat"];
    for cache in caches.repeat(5) {
        read(&service, cache, 0..20);
        let cache = service.items.caches.cache::<u8>(cache);
        service.runtime.block_on(cache.clear());
    }
    let mut page = Tab::open(&service.url("/cache"));
    for cache in caches {
        let advice = page.on_card(cache, ".advice");
        assert_has(&advice, "narrower tags, or a put in the place of an evict");
        let says =
            ["stale_while_revalidate", "a write to any cached read"].map(|it| advice.contains(it));
        assert_eq!(says, [cache != "soft", cache != "flat"], "{advice}");
    }
}

#[test]
fn the_advice_tells_the_levels_apart() {
    let settings = "[caches.crowded]\nl1 = false\n[caches.remote]\nl1_ttl = '1ms'";
    let redis = Server::start();
    let service = Service::new(Framework::Axum, settings, Some(&redis), Monitor::new);
    for _ in 0..12 {
        read(&service, "remote", 0..20);
        read(&service, "crowded", 0..10);
        // What Redis does to them at `maxmemory`.
        (0..10).for_each(|key| redis.run(&["DEL", &format!("web:crowded:{key}")]));
    }
    let mut page = Tab::open(&service.url("/cache"));
    assert_has(&page.on_card("crowded", ".advice"), "raise its maxmemory");
    let advice = "the hit rate is good, though most hits came from Redis: a higher l1_ttl";
    assert_has(&page.on_card("remote", ".advice"), advice);
}

#[test]
fn the_page_counts_the_audited_hits_that_were_stale() {
    let service = Service::start(Framework::Axum, "audit = 1.0");
    let read_item = || assert_eq!(service.get("/items/1/plain").status(), 200);
    read_item();
    let mut page = Tab::open(&service.url("/cache"));
    assert_eq!(page.seen(".audit"), "No hit has been audited yet.");
    read_item();
    page.refresh();
    assert_has(&page.seen(".audit"), "0 of 1 audited hits were stale");
    assert_eq!(page.seen("#warnings"), "");

    service.items.price.store(5, SeqCst);
    read_item();
    service.advance(10.0);
    wait_until("the audit has its verdict", || {
        page.seen(".audit")
            .starts_with("1 of 2 audited hits were stale")
    });
    assert_has(&page.seen("#warnings"), "In “items”, 1 of 2 audited hits");
}
