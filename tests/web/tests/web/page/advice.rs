//! What the page makes of the causes of misses, and of the audit.

use std::collections::HashMap;
use std::iter::repeat_n;
use std::sync::atomic::Ordering::SeqCst;

use cache_core::MemoryStore;
use cache_tests::server::{Server, wait_until};
use cache_web::Monitor;

use super::tab::{Tab, assert_has, read, read_nested};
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
        ("good", "Since the start, the hit rate is good."),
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

    read(&service, "good", 1..20);
    page.refresh();
    let fallen = "The hit rate has fallen: 0 of 19 reads hit";
    assert_has(&page.on_card("good", ".advice"), fallen);

    read(&service, "good", 20..101);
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
    assert_has(&page.seen(".advice"), "Some hits were stale");
    assert_eq!(page.seen("#state"), "hits were stale");
}

#[test]
fn the_page_says_where_staleness_is_not_checked_and_how_to_check_it() {
    let service = Service::start(Framework::Axum, "[caches.audited]\naudit = 0.5");
    read(&service, "audited", [1]);
    let mut page = Tab::open(&service.url("/cache"));
    assert_eq!(page.seen("#unchecked"), "");

    read(&service, "prices", repeat_n(1, 200));
    page.refresh();
    assert_has(&page.seen("header"), "staleness is not checked in 1 cache");
    let findings = page.on_card("prices", ".findings");
    assert_has(&findings, "Staleness is not checked");
    assert_has(&findings, "set audit = 0.001");
    assert!(!findings.contains("nothing to change"));
    assert!(!page.on_card("audited", ".findings").contains("not checked"));
}

#[test]
fn the_advice_names_the_inner_cache_whose_ttl_ends_the_entries() {
    let settings = "degraded_ttl = '1h'
        [caches.'price list']
        ttl = '1s'
        [caches.items]
        negative_ttl = '1s'
        [caches.brief]
        ttl = '1s'";
    for (store, ttls) in [
        (Some(MemoryStore::new()), "l2_ttl (now 1s),"),
        (None, "l1_ttl (now 1s) and l2_ttl (now 1s),"),
    ] {
        let store = store.map(|it| Box::new(it) as _);
        let service = Service::with_store(Framework::Axum, settings, store, Monitor::new);
        let [pages, listings, prices, baskets] =
            ["pages", "listings", "price list", "baskets"].map(|it| service.items.caches.cache(it));
        for _ in 0..5 {
            for key in 0..20_u8 {
                let price = || prices.get_or_load(&key, || async { true });
                let listing = || listings.get_or_load(&key, price);
                service.runtime.block_on(async {
                    pages.get_or_load(&key, listing).await;
                    baskets
                        .get_or_load(&key, || service.items.exists(404))
                        .await;
                });
                read_nested(&service, ("brief", key), ("lasting", 0..1));
            }
            service.advance(2.0);
        }
        let mut page = Tab::open(&service.url("/cache"));
        let of_prices = format!("read from “price list”: raise that cache's {ttls} if older");
        for (cache, advice) in [
            ("listings", of_prices.as_str()),
            ("pages", &of_prices),
            (
                "baskets",
                "“items”: raise that cache's negative_ttl (now 1s)",
            ),
            ("brief", &format!("of expired entries: raise {ttls}")),
        ] {
            assert_has(&page.on_card(cache, ".advice"), advice);
        }
    }
}

#[test]
fn the_misses_of_a_warm_up_are_no_reason_for_advice() {
    let service = Service::start(Framework::Axum, "");
    let warmup = service.items.caches.cache::<u8>("prices").warm_up();
    let load = |keys: Vec<u16>| async {
        Ok::<HashMap<_, _>, ()>(keys.into_iter().map(|key| (key, 1)).collect())
    };
    let warmup = warmup.run(futures_util::stream::iter(0..500), load);
    service.runtime.block_on(warmup).unwrap();
    let mut page = Tab::open(&service.url("/cache"));
    assert_has(&page.seen(".advice"), "too few reads for advice");

    read(&service, "prices", 0..100);
    page.reload();
    let good = "Since the start, apart from the warm-up, the hit rate is good.";
    assert_eq!(page.seen(".advice"), good);

    read(&service, "prices", 500..700);
    page.refresh();
    let advice = page.seen(".advice");
    assert_has(&advice, "keys not seen before");
    assert!(!advice.contains("warm the cache up"), "{advice}");
}
