//! What the page shows of an instance and its caches.

use std::iter::repeat_n;
use std::sync::atomic::Ordering::SeqCst;

use cache_core::behind::WriteBehind;
use cache_tests::server::{Server, wait_until};
use cache_web::Monitor;
use serde_json::json;

use super::commands::run;
use super::tab::{Tab, assert_has, read};
use crate::service::{Framework, Service};

on_both! {
    the_page_follows_the_instance_and_loads_nothing_from_elsewhere,
}

fn the_page_follows_the_instance_and_loads_nothing_from_elsewhere(framework: Framework) {
    let service = Service::start(framework, "[caches.items]\nl1_ttl = '7s'");
    let mut page = Tab::open(&service.url("/admin/cache/"));
    let base = service.url("/admin/cache");
    assert_eq!(page.evaluate("location.href"), base);
    assert_eq!(page.seen("#empty"), "No cache has been used yet.");
    assert_eq!(page.seen("#state"), "healthy");
    assert_has(&page.seen("#warnings"), "“items”");
    assert_eq!(page.seen("#explain"), "");

    for _ in 0..4 {
        assert_eq!(service.get("/items/1/plain").status(), 200);
    }
    page.refresh();
    for (figure, text) in [
        ("reads", "4"),
        ("hitRate", "75%"),
        ("l1", "75%"),
        ("l2", "0%"),
        ("origin", "25%"),
    ] {
        assert_eq!(page.figure("items", figure), text);
    }
    let figures = page.on_card("items", ".figures");
    assert_has(&figures, "Loads 1 Misses that shared a load 0");
    assert_has(&figures, "Entries in L1 1 Size of L1 ");
    assert_has(
        &page.seen("#instance"),
        "Times L1 was dropped in case it missed one: 0",
    );
    assert_has(&page.text(".settings"), r#"l1_ttl = "7s""#);
    for absent in ["#warnings", ".write-behind", ".bypass"] {
        assert_eq!(page.seen(absent), "");
    }
    let is_drawn = |level| format!("document.querySelector('path.{level}').getBBox().height > 0");
    assert_eq!(page.evaluate(&is_drawn("l1")), true);
    assert_eq!(page.evaluate(&is_drawn("l2")), false);

    for sent in page.events("Network.requestWillBeSent") {
        let url = sent["request"]["url"].as_str().unwrap();
        assert!(url.starts_with(&base) || url.starts_with("data:"), "{url}");
    }
    assert_eq!(page.events("Log.entryAdded").next(), None);
    assert_eq!(page.events("Runtime.exceptionThrown").next(), None);
}

#[test]
fn the_recent_hit_rate_forgets_old_traffic_and_includes_bypassed_reads() {
    let service = Service::start(Framework::Axum, "[caches.off]\nbypass = true");
    let mut page = Tab::open(&service.url("/cache"));
    read(&service, "prices", repeat_n(0, 981));
    page.refresh();
    assert_eq!(page.figure("prices", "recentHitRate"), "99.9%");
    for keys in [1..10, 10..20] {
        page.evaluate("skipped += 31_000");
        page.refresh();
        read(&service, "prices", keys);
        page.refresh();
    }
    assert_has(
        &page.on_card("prices", ".recent"),
        "Hit rate 0% of 19 reads",
    );
    assert_has(
        &page.on_card("prices", ".figures"),
        "Since the start Hit rate 98% Reads 1,000",
    );
    assert_has(&page.seen("#totals"), " s 0% 98% since the start");

    read(&service, "off", 0..5);
    page.refresh();
    assert_eq!(page.on_card("off", ".title"), "off bypassed");
    assert_has(&page.on_card("off", ".recent"), "Hit rate 0% of 5 reads");
    assert_has(&page.on_card("off", ".legend"), "Missed 0% Bypassed 100%");
    assert_eq!(page.figure("off", "bypassedReads"), "5");
    assert_eq!(
        page.evaluate("card('off').querySelector('path.bypassed').getBBox().height"),
        1
    );
    assert_has(&page.on_card("off", ".advice"), "bypass is on");

    page.evaluate("window.online = fetch; window.fetch = () => Promise.reject()");
    page.wait_for_state("unreachable");
    assert_has(&page.on_card("prices", ".title"), "old, from");
    page.evaluate("window.fetch = online");
    page.wait_for_state("healthy");
    assert_eq!(page.on_card("prices", ".title"), "prices");
    // Another process may be answering now, so the recent counts begin anew.
    assert_eq!(page.figure("prices", "recentReads"), "0 reads");
}

#[test]
fn a_sink_that_fails_shows_as_a_backlog_and_dead_letters() {
    let settings = "write_behind = true
        flush_interval = '1ms'
        flush_backoff = '1ms'
        [caches.given_up]
        flush_attempts = 1
        [caches.retried]
        flush_attempts = 1000000";
    let redis = Server::start();
    let service = Service::new(Framework::Axum, settings, Some(&redis), Monitor::new);
    let _handles = ["given_up", "retried"].map(|name| {
        service.runtime.block_on(async {
            let cache = service.items.caches.cache(name);
            let cache: WriteBehind<u8, u8> = cache.write_behind().unwrap();
            cache
                .flush_to(|_| async { Err::<(), _>("broken") })
                .unwrap();
            for key in [1, 2] {
                cache.set(&key, &0).await.unwrap();
            }
            cache
        })
    });
    let mut page = Tab::open(&service.url("/cache"));
    wait_until("the page shows both", || {
        page.figure("given_up", "deadLetters") == "2" && page.figure("retried", "backlog") == "2"
    });
    assert_has(
        &page.on_card("retried", ".write-behind"),
        "Write-behind backlog 2 Oldest has waited",
    );
    for words in ["“given_up” has 2 dead letters", "in the sink's own log"] {
        assert_has(&page.seen("#warnings"), words);
    }
    let command = page.seen("#warnings .command code");
    assert_has(&run(&command, &redis.url()), "given_up:2");

    // Redis's clock cannot be moved, so the wait is added to the answers.
    page.evaluate(
        "const readJson = Response.prototype.json;
        Response.prototype.json = async function () {
            const stats = await readJson.call(this);
            stats.caches.retried.write_behind_age.secs = 3600;
            return stats;
        }",
    );
    page.refresh();
    let warning = "“retried” has 2 pending writes, and the oldest has waited 1 h.";
    assert_has(&page.seen("#warnings"), warning);

    redis.kill();
    page.wait_for_state("Redis is down");
    assert_eq!(page.figure("given_up", "deadLetters"), "2 (old)");
    assert!(!page.seen("#warnings").contains("cachectl"));
}

#[test]
fn loads_that_fail_behind_expired_values_show_in_the_header_and_the_title() {
    let service = Service::start(Framework::Axum, "stale_if_error = '1h'");
    let read_item = || assert_eq!(service.get("/items/1/plain").status(), 200);
    read_item();
    let mut page = Tab::open(&service.url("/cache"));
    let header = "[document.querySelector('#state').textContent, document.title]";
    let colour = "getComputedStyle(document.querySelector('#state')).color";
    let green = page.evaluate(colour);

    service.advance(400.0);
    service.items.failing.store(true, SeqCst);
    read_item();
    page.refresh();
    let alarm = json!(["loads fail", "⚠ loads fail · Caches"]);
    assert_eq!(page.evaluate(header), alarm);
    assert_ne!(page.evaluate(colour), green);
    let warning = page.seen("#warnings");
    assert_has(&warning, "In “items”, 1 of 1 load failed");
    assert_has(&warning, "1 read got an expired value");
    assert_has(&page.on_card("items", ".advice"), "Loads are failing");

    page.evaluate("skipped += 61_000");
    page.refresh();
    assert_eq!(page.evaluate(header), json!(["healthy", "Caches"]));

    // One error that reaches its caller is no outage.
    assert_eq!(service.get("/items/2/plain").status(), 502);
    page.refresh();
    assert_eq!(page.seen("#state"), "healthy");
}

#[test]
fn exempt_errors_raise_no_alarm() {
    #[cache_core::cacheable(cache = "secrets", key = id, exempt = |_| true, manager = caches)]
    async fn secret(caches: &cache_core::CacheManager, id: u8) -> Result<u8, u8> {
        Err(id)
    }
    let service = Service::start(Framework::Axum, "");
    let refuse = |id| service.runtime.block_on(secret(&service.items.caches, id));
    refuse(0).unwrap_err();
    let mut page = Tab::open(&service.url("/cache"));
    assert!((1..20).all(|id| refuse(id).is_err()));
    page.refresh();
    assert_eq!(page.seen("#state"), "healthy");
}
