//! Health, statistics and explanations.

use std::time::Duration;

use cache_core::{CacheManager, Config, ManualClock, MemoryStore};
use cache_tests::server::{Server, wait_until};
use cache_web::Monitor;
use serde_json::json;

use crate::service::{Framework, Service};

on_both! {
    an_instance_is_ready_from_its_warm_up_to_its_shutdown_even_without_redis,
    the_statistics_come_with_the_effective_settings,
    no_key_is_explained_without_a_check,
    a_key_is_explained_to_whom_the_check_allows_and_without_its_value,
    the_endpoints_take_no_writes,
    the_statistics_have_example_keys_and_no_real_one,
}

/// Lets the bearer of `secret` inspect any key but 13.
pub(crate) fn guarded(caches: &CacheManager) -> Monitor {
    Monitor::new(caches).explain_if(|inquiry| async move {
        let credentials = inquiry.headers().get("authorization");
        credentials.is_some_and(|it| it == "Bearer secret") && inquiry.key() != "13"
    })
}

fn an_instance_is_ready_from_its_warm_up_to_its_shutdown_even_without_redis(framework: Framework) {
    let redis = Server::start();
    let mut warmup = None;
    let service = Service::new(framework, "", Some(&redis), |caches| {
        let warmup = warmup.insert(caches.cache::<u8>("prices").warm_up());
        Monitor::new(caches).ready_after(warmup.readiness())
    });
    let health = || service.get("/cache/health");
    assert_eq!(health().status(), 503);
    assert_eq!(health().json()["warmups"][0]["state"], "pending");
    drop(warmup);
    assert_eq!(health().status(), 200);
    assert_eq!(health().json()["state"], "healthy");

    redis.kill();
    wait_until("the breaker opens", || health().json()["state"] == "down");
    assert_eq!(health().status(), 200);
    service.runtime.block_on(service.items.caches.shutdown());
    assert_eq!(health().status(), 503);
}

fn the_statistics_come_with_the_effective_settings(framework: Framework) {
    let service = Service::start(framework, "[caches.items]\nl1_ttl = '7s'\n[caches.itmes]");
    let statuses = [(); 4].map(|()| service.get("/items/1/plain").status());
    assert_eq!(statuses, [200; 4]);
    let answer = service.get("/admin/cache/stats");
    assert_eq!(answer.header("cache-control"), "no-store");
    let stats = answer.json();
    assert_eq!(stats["caches"]["items"]["hit_rate"], 0.75);
    assert_eq!(stats["settings"]["items"]["l1_ttl"], "7s");
    assert_eq!(stats["unused"], json!(["itmes"]));
}

fn no_key_is_explained_without_a_check(framework: Framework) {
    let service = Service::start(framework, "");
    assert_eq!(service.get("/items/1/plain").status(), 200);
    let answer = service.send(
        "POST",
        "/cache/explain",
        &[],
        r#"{"cache":"items","key":"1"}"#,
    );
    assert_eq!(answer.status(), 404);
    assert!(answer.text().contains("explain_if"));
}

fn a_key_is_explained_to_whom_the_check_allows_and_without_its_value(framework: Framework) {
    let redis = Server::start();
    let service = Service::new(framework, "", Some(&redis), guarded);
    assert!(service.get("/items/1/plain").text().contains("town"));
    let explain = |token, body: serde_json::Value| {
        service.send(
            "POST",
            "/cache/explain",
            &[("authorization", token)],
            &body.to_string(),
        )
    };
    let subject = |cache, key| json!({ "cache": cache, "key": key });

    let found = explain("Bearer secret", subject("items", "1"));
    assert!(found.json()["l1"].is_object() && found.json()["l2"].is_object());
    assert!(found.text().contains("shelf:3") && !found.text().contains("town"));
    let absent = explain("Bearer secret", subject("items", "2")).json();
    assert!(absent["l1"].is_null() && absent["l2"].is_null());
    for (token, body, status) in [
        ("Bearer wrong", subject("items", "1"), 403),
        ("Bearer wrong", subject("unknown", "1"), 403),
        ("Bearer secret", subject("items", "13"), 403),
        ("Bearer secret", subject("unknown", "1"), 404),
        ("Bearer secret", json!({ "cache": "items" }), 400),
    ] {
        assert_eq!(explain(token, body).status(), status);
    }
    let stats = service.get("/cache/stats").json();
    assert_eq!(stats["caches"].as_object().unwrap().len(), 1);
    assert_eq!(stats["caches"]["items"]["l1_hits"], 0);
}

fn the_statistics_have_example_keys_and_no_real_one(framework: Framework) {
    let service = Service::new(framework, "", None, guarded);
    let users = service.items.caches.cache::<u8>("users");
    service
        .runtime
        .block_on(users.get(&("ann@example.com", 424_242)));
    let stats = service.get("/cache/stats");
    assert_eq!(stats.json()["example_keys"]["users"], json!(["text:123"]));
    assert!(!stats.text().contains("ann@") && !stats.text().contains("424242"));
}

#[tokio::test]
async fn each_level_is_explained_with_its_own_deadline() {
    let settings = "[defaults]
        l1_ttl = '30s'
        l2_ttl = '300s'
        jitter = 0.0
        stale_if_error = '1h'
        degraded_ttl = '1h'";
    let (config, clock) = (Config::from_toml(settings).unwrap(), ManualClock::new());
    let caches = CacheManager::builder().config(config).clock(clock.clone());
    let caches = caches.store(MemoryStore::new()).build().await.unwrap();
    let prices = caches.cache::<u8>("prices");
    prices.put(&7, 1).await;
    for (step, l1, past_l1_ttl, l2) in
        [(10, 20, false, 290), (30, 0, true, 260), (300, 0, false, 0)]
    {
        clock.advance(Duration::from_secs(step));
        let found = prices.explain(&7).await;
        let levels = [found.l1(), found.l2()].map(|it| it.unwrap().fresh_for());
        assert_eq!(levels, [l1, l2].map(Duration::from_secs));
        assert_eq!(json!(found)["l1"]["past_l1_ttl"], past_l1_ttl);
        assert!(!found.is_l2_unknown());
    }
}

fn the_endpoints_take_no_writes(framework: Framework) {
    let service = Service::start(framework, "");
    for path in [
        "/metrics",
        "/cache",
        "/cache/",
        "/cache/stats",
        "/cache/health",
    ] {
        assert_eq!(service.send("HEAD", path, &[], "").status(), 200);
        assert_eq!(service.send("DELETE", path, &[], "").status(), 405);
    }
}
