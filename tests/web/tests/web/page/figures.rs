//! The inspection page, in a real browser.

use cache_tests::server::Server;
use cache_web_tests::Browser;
use serde_json::json;

use crate::monitor::guarded;
use crate::service::{Framework, Service};

on_both! {
    the_page_follows_the_instance_and_loads_nothing_from_elsewhere,
}

fn the_page_follows_the_instance_and_loads_nothing_from_elsewhere(framework: Framework) {
    let service = Service::start(framework, "[caches.items]\nl1_ttl = '7s'");
    let mut page = Browser::open(&service.url("/admin/cache"));
    page.wait_for("!document.querySelector('#empty').hidden");
    assert_eq!(page.text("#state"), "healthy");
    assert!(page.text("#warnings").contains("“items”"));
    assert_eq!(
        page.evaluate("document.querySelector('#explain').hidden"),
        true
    );

    let read = |id| assert_eq!(service.get(&format!("/items/{id}/plain")).status(), 200);
    let reads =
        |count| format!("document.querySelector('[data-show=reads]')?.textContent == {count}");
    read(1);
    page.wait_for(&reads(1));
    [1, 1, 1].into_iter().for_each(read);
    page.wait_for(&reads(4));
    for (figure, text) in [
        ("hitRate", "75%"),
        ("l1", "75%"),
        ("l2", "0%"),
        ("origin", "25%"),
    ] {
        assert_eq!(page.text(&format!(".cache [data-show={figure}]")), text);
    }
    assert!(page.text(".cache [data-show=size]").starts_with("1 · "));
    assert!(page.text(".settings").contains(r#"l1_ttl = "7s""#));
    assert_eq!(page.text("#warnings"), "");
    // Since the card appeared, there were only L1 hits.
    let height = |level| format!("document.querySelector('path.{level}').getBBox().height");
    assert_eq!(page.evaluate(&height("l1")), 1);
    assert_eq!(page.evaluate(&height("origin")), 0);

    let base = service.url("/admin/cache");
    for sent in page.events("Network.requestWillBeSent") {
        let url = sent["request"]["url"].as_str().unwrap();
        assert!(url.starts_with(&base) || url.starts_with("data:"), "{url}");
    }
    assert_eq!(page.events("Log.entryAdded").next(), None);
    assert_eq!(page.events("Runtime.exceptionThrown").next(), None);

    drop(service);
    page.wait_for("document.querySelector('#state').textContent == 'unreachable'");
}

#[test]
fn the_page_explains_a_key_and_shows_markup_in_names_as_text() {
    const NAME: &str = "<img src=x onerror=\"document.title='broken'\">  &amp;";
    let redis = Server::start();
    let service = Service::new(Framework::Axum, "", Some(&redis), guarded);
    let cache = service
        .items
        .caches
        .cache::<String>(NAME)
        .with_tag("<b>tag");
    service
        .runtime
        .block_on(cache.put(&("acme", 7), "the value".to_owned()));

    let mut page = Browser::open(&service.url("/cache"));
    page.wait_for("!document.querySelector('#explain').hidden");
    assert_eq!(page.text(".cache h2"), NAME);
    let mut explain = |key: &str, token: &str| {
        let (key, token) = (json!(key), json!(token));
        page.evaluate(&format!(
            "document.forms[0].key.value = {key};
            document.forms[0].authorization.value = {token};
            document.querySelector('button').click()"
        ));
        page.wait_for("!document.querySelector('table').hidden || refusal.textContent != ''");
        page.evaluate("refusal.textContent || document.querySelector('tbody').innerText")
    };
    assert_eq!(explain("acme:7", ""), "403: you may not inspect this key");
    let found = explain("acme:7", "Bearer secret");
    let rows: Vec<_> = found.as_str().unwrap().lines().collect();
    assert!(rows[0].starts_with("L1\tvalue") && rows[1].starts_with("L2\tvalue"));
    assert!(rows[1].trim_end().ends_with("tag") && !rows[1].contains("the value"));
    let absent = explain("<img src=x>", "Bearer secret");
    assert!(absent.as_str().unwrap().starts_with("L1\tnone"));
    assert_eq!(
        page.evaluate("[document.images.length, document.title]"),
        json!([0, "Caches"])
    );

    redis.kill();
    page.wait_for("document.querySelector('#state').textContent == 'down'");
}
