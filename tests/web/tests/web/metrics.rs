//! The Prometheus text.

use std::sync::atomic::Ordering::SeqCst;

use cache_tests::server::{Server, wait_until};
use cache_web_tests::{Scrape, promtool};

use crate::service::{Framework, Service};

on_both! {
    the_text_passes_promtool_whatever_the_caches_are_called,
    counts_are_exact_under_concurrency,
}

fn scrape(service: &Service) -> Scrape {
    Scrape::parse(service.get("/metrics").text())
}

fn the_text_passes_promtool_whatever_the_caches_are_called(framework: Framework) {
    let service = Service::start(framework, "");
    promtool(&["check", "metrics"], service.get("/metrics").text());

    assert_eq!(service.get("/items/1/plain").status(), 200);
    let odd = service.items.caches.cache::<u8>("a \"b\"\\\nc");
    let read = odd.get_or_load("private-key", || async { 1 });
    assert_eq!(service.runtime.block_on(read), 1);
    let answer = service.get("/metrics");
    promtool(&["check", "metrics"], answer.text());
    assert!(answer.header("content-type").contains("version=0.0.4"));
    assert!(
        answer
            .text()
            .contains(r#"cache_loads_total{cache="a \"b\"\\\nc"} 1"#)
    );
    assert!(!answer.text().contains("private-key"));
}

fn counts_are_exact_under_concurrency(framework: Framework) {
    let redis = Server::start();
    let service = Service::on(framework, &redis);
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                for turn in 0..100 {
                    assert_eq!(
                        service.get(&format!("/items/{}/text", turn % 10)).text(),
                        "100"
                    );
                }
            });
        }
    });
    let scrape = scrape(&service);
    assert_eq!(scrape.count(r#"cache_requests_total{cache="items""#), 800);
    assert_eq!(scrape.count("cache_loads_total"), 10);
    assert_eq!(scrape.count("cache_load_duration_seconds_count"), 10);
    let misses = scrape.count(r#"cache_requests_total{cache="items",outcome="miss""#);
    assert_eq!(misses - scrape.count("cache_joined_waiters_total"), 10);
}

#[test]
fn each_event_moves_its_own_series() {
    let redis = Server::start();
    let [a, b] = [Framework::Axum, Framework::Actix].map(|it| Service::on(it, &redis));
    let statuses = [&a, &b, &b, &b].map(|it| it.get("/items/1/plain").status());
    assert_eq!(statuses, [200; 4]);
    let before = scrape(&b);
    let hits = r#"cache_requests_total{cache="items",outcome="hit",level="#;
    assert_eq!(before.count(&format!(r#"{hits}"l1""#)), 2);
    assert_eq!(before.count(&format!(r#"{hits}"l2""#)), 1);
    assert_eq!(before.count("cache_l1_entries"), 1);
    assert!(before.count("cache_l1_bytes") > 100);
    assert!(before.count("cache_store_duration_seconds_count") > 0);
    assert_eq!(before.count(r#"cache_state{state="healthy"}"#), 1);
    assert_eq!(before.count("cache_state"), 1);

    a.reprice(1, 250);
    let sent = r#"cache_invalidations_sent_total{cache="items",kind="evict"}"#;
    assert_eq!(scrape(&a).count(sent), 1);
    wait_until("the other instance hears", || {
        let scrape = scrape(&b);
        let dropped = r#"cache_l1_evictions_total{cache="items",cause="invalidated"}"#;
        scrape.count("cache_invalidations_received_total") == 1 && scrape.count(dropped) == 1
    });

    a.items.failing.store(true, SeqCst);
    assert_eq!(a.get("/items/1/plain").status(), 502);
    assert_eq!(scrape(&a).count("cache_load_errors_total"), 1);

    redis.kill();
    a.reprice(1, 300);
    assert_eq!(scrape(&a).count("cache_invalidations_queued_total"), 1);
    wait_until("the breaker opens", || {
        let scrape = scrape(&a);
        scrape.count(r#"cache_state{state="down"}"#) == 1
            && scrape.count("cache_invalidation_backlog") >= 1
    });
    redis.restart();
    wait_until("the gap is seen", || {
        scrape(&a).count("cache_gaps_total") > 0
    });
}

#[test]
fn a_load_is_in_flight_until_it_ends() {
    let service = Service::start(Framework::Axum, "");
    let (release, released) = tokio::sync::oneshot::channel();
    let slow = service.items.caches.cache::<u8>("slow");
    let load = async move {
        slow.get_or_load(&1, || async { released.await.unwrap() })
            .await
    };
    let load = service.runtime.spawn(load);
    let in_flight = || scrape(&service).count("cache_loads_in_flight");
    wait_until("the load begins", || in_flight() == 1);
    release.send(7_u8).unwrap();
    assert_eq!(service.runtime.block_on(load).unwrap(), 7);
    assert_eq!(in_flight(), 0);
}
