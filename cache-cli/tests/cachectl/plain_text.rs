//! Keys and tags that are typed as the application knows them, and not as Redis shows them.

use cache_core::Secret;
use cache_tests::rig::eventually;
use serde::Serialize;
use serde_json::json;

use crate::program::Cachectl;
use crate::service::{Service, shop};

const URL: &str = "https://example.com:8443/a%20b?page=2#top";

#[derive(Serialize)]
enum Language {
    German,
}

/// Checks that `text` evicts `name`, as a key and as a tag.
async fn evicts(
    service: &Service,
    cachectl: &Cachectl,
    name: &(impl Serialize + Sync),
    text: &str,
) {
    let pages = service.caches.cache::<u8>("pages").with_tag(name);
    for command in ["evict --force pages", "evict-tag"] {
        pages.put(name, 1).await;
        assert_eq!(pages.get(name).await, Some(1));
        cachectl.text(&format!("{command} {text}"));
        eventually(&format!("{command} {text} has evicted"), async || {
            pages.get(name).await.is_none()
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn plain_text_evicts_the_key_or_the_tag_that_it_means() {
    let (_server, service, cachectl) = &shop("").await;
    service.read(7, "a bystander").await;
    let long = format!("{URL}{}", "x".repeat(300));
    for text in [
        URL,
        &long,
        "https://example.com/",
        "01234",
        "-7",
        "größe",
        "2001:db8:0:0:0:0:2:1",
    ] {
        evicts(service, cachectl, &text, text).await;
    }
    evicts(service, cachectl, &("acme", "42", 7), "acme:42:7").await;
    evicts(service, cachectl, &(7, &long), &format!("7:{long}")).await;
    evicts(
        service,
        cachectl,
        &(Language::German, true, 1.5),
        "German:true:1.5",
    )
    .await;
    evicts(service, cachectl, &(Language::German, "42"), "#German:42").await;
    evicts(service, cachectl, &("acme", Secret("token")), "acme:token").await;
    assert_eq!(cachectl.json("explain products acme:7")["state"], "fresh");
}

#[tokio::test(flavor = "multi_thread")]
async fn plain_text_reaches_a_cache_that_is_only_in_l1() {
    let (_server, service, cachectl) = &shop("l2 = false").await;
    for text in ["https://example.com/", "42"] {
        evicts(service, cachectl, &text, text).await;
    }
    cachectl.fails(&format!("evict pages {URL} --force"), 2, "percent-encoded");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_reading_that_redis_has_is_evicted_and_named() {
    let (_server, service, cachectl) = shop("").await;
    let codes = service.caches.cache::<u8>("codes");
    codes.put(&"42", 1).await;
    assert_eq!(cachectl.json("explain codes 42")["key"], "codes:~42");
    codes.put(&42, 2).await;
    let evicted = cachectl.json("evict codes 42");
    assert_eq!(
        (&evicted["key"], &evicted["also"]),
        (&json!("codes:42"), &json!(["codes:~42"]))
    );
    assert_eq!(cachectl.json("explain codes 42")["state"], "none");
}

#[tokio::test(flavor = "multi_thread")]
async fn text_with_too_many_readings_fails_unless_it_is_found() {
    let (_server, service, cachectl) = shop("").await;
    let routes = service.caches.cache::<u8>("routes");
    routes.put(&(1, 2, 3, 4, 5, "6"), 1).await;
    cachectl.fails("evict routes 1:2:3:4:5:6", 2, "put ~ before digits");
    assert_eq!(
        cachectl.json("evict routes 1:2:3:4:5:~6")["had_entry"],
        true
    );
}
