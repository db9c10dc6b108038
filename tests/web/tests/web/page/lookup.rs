//! Looking up a key on the page.

use std::process::Command;
use std::sync::Arc;

use cache_core::{CacheManager, cacheable};
use cache_tests::server::{Server, wait_until};
use cache_web::Monitor;
use serde_json::json;
use tokio::sync::Notify;

use super::tab::{TOKEN, Tab, assert_has, read, read_nested};
use crate::monitor::guarded;
use crate::service::{Framework, Service};

#[test]
fn a_lookup_that_finds_nothing_or_is_refused_says_what_to_do() {
    let service = Service::new(Framework::Axum, "", None, guarded);
    read(&service, "prices", [("acme", 7, true)]);
    read(&service, "stock", [7]);
    let mut page = Tab::open(&service.url("/cache"));
    for (cache, example) in [("prices", "text:123:!true"), ("stock", "123")] {
        page.choose(cache);
        assert_eq!(page.evaluate("document.forms[0].key.placeholder"), example);
        assert_has(&page.seen("#key-form"), example);
        assert_has(&page.look_up(cache, example), "That is the made-up example");
    }
    let hint = "No read on this instance has used a key of that form. \
        Keys of this cache look like text:123:!true.";
    page.look_up("prices", "acme:8");
    assert_eq!(page.seen(".note"), hint);
    assert_has(&page.look_up("prices", "42:7:!true"), "written as ~7");
    assert_has(&page.look_up("prices", "a b:7:!true"), "a%20b");
    let absent = page.look_up("prices", "acme:8:!true");
    assert_has(
        &absent,
        "L1 No entry. L2 Not used: this instance has no store.",
    );
    assert_has(&page.seen(".note"), "Keys match exactly");
    assert_has(&page.look_up("prices", " acme:7:!true "), "L1 Entry value");
    assert_eq!(page.seen("#commands"), "");

    for (token, cause) in [
        ("", "This lookup needs credentials."),
        ("Bearer wrong", "These credentials were refused"),
        ("Bearer “quoted”", "These credentials were refused"),
    ] {
        page.submit("acme:7:!true", token);
        let answer = page.answer();
        assert_has(&answer, cause);
        assert_has(&answer, "Enter the whole Authorization header");
        assert!(!answer.contains("403") && !answer.contains("L1"));
    }
    drop(service);
    assert_has(&page.look_up("stock", "7"), "The service did not answer.");
}

#[test]
fn each_level_has_its_own_deadline_and_a_silent_redis_is_not_an_empty_one() {
    let settings = "[caches.prices]
        l1_ttl = '10h'
        l2_ttl = '10d'
        [caches.brief]
        l1_ttl = '1ms'
        stale_if_error = '1h'
        [caches.local]
        l2 = false";
    let redis = Server::start();
    let service = Service::new(Framework::Axum, settings, Some(&redis), guarded);
    for cache in ["brief", "prices", "local"] {
        read(&service, cache, [7]);
    }
    let mut page = Tab::open(&service.url("/cache"));
    let mut fresh_for = |cache| {
        page.look_up(cache, "7");
        [1, 2].map(|row| page.seen(&format!(".level:nth-of-type({row}) [data-show=freshness]")))
    };
    assert_eq!(fresh_for("prices"), ["fresh for 10 h", "fresh for 10 d"]);
    let [l1, l2] = fresh_for("brief");
    assert_eq!(l1, "stale in L1, since l1_ttl has passed");
    assert_has(&l2, "min");
    assert_has(
        &page.look_up("local", "7"),
        "L2 Not used: the cache has l2 = false.",
    );
    assert_has(&page.look_up("prices", "8"), "L2 No entry.");

    redis.kill();
    page.wait_for_state("Redis is down");
    assert_has(&page.look_up("prices", "8"), "L2 Redis did not answer");
    let prices = service.items.caches.cache::<u8>("prices");
    assert!(service.runtime.block_on(prices.explain(&8)).is_l2_unknown());
    let evict = service.items.caches.invalidate().key("prices", &8);
    service.runtime.block_on(evict.into_future());
    assert_has(
        &page.look_up("prices", "8"),
        "has yet to deliver an invalidation",
    );
}

#[test]
fn a_cache_that_only_another_instance_has_read_can_be_looked_up() {
    #[cacheable(cache = "reviews", key = id, version = 2, manager = caches)]
    async fn review(caches: &CacheManager, id: u8) -> u8 {
        id
    }
    let redis = Server::start();
    let [reader, idle] =
        [(); 2].map(|()| Service::new(Framework::Axum, "[caches.offers]", Some(&redis), guarded));
    reader.runtime.block_on(review(&reader.items.caches, 7));
    for cache in ["offers", "by a handle"] {
        read(&reader, cache, [7]);
    }
    let mut page = Tab::open(&idle.url("/cache"));
    for cache in ["reviews", "offers"] {
        assert_has(&page.look_up(cache, "7"), "L1 No entry. L2 Entry value");
    }
    for (cache, key, answer) in [
        ("by a handle", "7", "L2 Entry value"),
        ("by a handle", "web:by%20a%20handle:7", "L2 Entry value"),
        ("offers", "8", "L2 No entry"),
        ("mistyped", "7", "knows no cache of that name"),
    ] {
        page.name_cache(cache);
        page.submit(key, TOKEN);
        assert_has(&page.answer(), answer);
    }
    assert_eq!(idle.items.caches.stats().caches().count(), 0);
}

#[test]
fn a_key_may_be_pasted_with_its_prefix() {
    let redis = Server::start();
    let service = Service::new(Framework::Axum, "", Some(&redis), guarded);
    read(&service, "price list", [("acme", 3)]);
    read(&service, "users", [("users", 7)]);
    let mut page = Tab::open(&service.url("/cache"));
    for (cache, typed, meant, l1) in [
        ("price list", "price%20list:acme:3", "acme:3", "Entry value"),
        (
            "price list",
            "web:price%20list:acme:3",
            "acme:3",
            "Entry value",
        ),
        (
            "price list",
            "web:price%20list:acme:4",
            "acme:4",
            "No entry",
        ),
        ("price list", "%:3", "%:3", "No entry"),
        ("users", "users:7", "users:7", "Entry value"),
        ("users", "users:8", "users:8", "No entry"),
        ("users", "users:users:7", "users:7", "Entry value"),
    ] {
        let answer = page.look_up(cache, typed);
        assert!(
            answer.starts_with(&format!("{meant} in {cache}")),
            "{answer}"
        );
        assert_has(&answer, &format!("L1 {l1}"));
    }
}

#[test]
fn a_long_list_of_inputs_is_folded() {
    let service = Service::new(Framework::Axum, "", None, guarded);
    for count in [2, 30] {
        read_nested(&service, ("pages", count), ("parts", 0..count));
    }
    let mut page = Tab::open(&service.url("/cache"));
    assert_has(&page.look_up("pages", "2"), "parts:1");
    page.look_up("pages", "30");
    assert_eq!(page.seen("[data-show=dependsOn]"), "30 inputs");
    page.evaluate("document.querySelector('#answer summary').click()");
    assert_has(&page.seen("[data-show=dependsOn]"), "parts:29");
}

#[test]
fn the_tags_of_a_query_are_folded_and_told_in_words() {
    let redis = Server::start();
    let service = Service::new(Framework::Axum, "", Some(&redis), guarded);
    let labels = service.items.caches.cache::<u8>("labels");
    let (statement, remedy) = ("select-name", "needs-index-on-brand_id");
    let labels = labels
        .with_tag(&("shelf", 3))
        .with_tag(&("sql", "public.brands", "id", "a1", "name"))
        .with_tag(&(
            "sql",
            "@statement",
            statement,
            "depends-on-all-of",
            "public.products",
            remedy,
        ));
    service.runtime.block_on(labels.put(&7, 1));
    let mut page = Tab::open(&service.url("/cache"));
    page.look_up("labels", "7");
    assert_eq!(
        page.evaluate("document.querySelectorAll('#sql li').length"),
        2
    );
    for words in [
        "public.brands, the rows with the id that it looked for",
        "select-name depends on all of public.products: an index on brand_id",
    ] {
        assert_has(&page.seen("#sql"), words);
    }
    assert_eq!(page.seen("[data-show=tags]"), "shelf:3 2 SQL tags");
    assert!(!page.seen("#result").contains("sql:"));
    page.evaluate("document.querySelector('[data-show=tags] summary').click()");
    assert_has(
        &page.seen("[data-show=tags]"),
        "sql:public.brands:id:a1:name",
    );
}

#[test]
fn a_phone_shows_the_latest_answer_whole_and_keeps_the_chosen_cache() {
    let gate = Arc::new(Notify::new());
    let redis = Server::start();
    let service = Service::new(Framework::Axum, "", Some(&redis), |caches| {
        let gate = Arc::clone(&gate);
        Monitor::new(caches).explain_if(move |inquiry| {
            let gate = Arc::clone(&gate);
            async move {
                if inquiry.key() == "slow:1" {
                    gate.notified().await;
                }
                true
            }
        })
    });
    read(&service, "listings", [1]);
    let products = service.items.caches.cache::<u8>("products");
    let products = products.with_tag(&("product", "northwind-traders", 7));
    service
        .runtime
        .block_on(products.put(&("northwind-traders", 7), 1));
    let mut page = Tab::open(&service.url("/cache"));
    page.resize(360, 640);

    page.choose("products");
    page.submit("slow:1", TOKEN);
    page.submit("northwind-traders:7", TOKEN);
    let latest = page.answer();
    gate.notify_one();
    page.wait_for("answered.explain == 2");
    assert_eq!(page.answer(), latest);
    let heading = page.seen("#answer h3");
    let time = heading.strip_prefix("northwind-traders:7 in products, at ");
    assert_eq!(time.map(|it| it.split(':').count()), Some(3), "{heading}");
    assert_has(&latest, "Tags product:northwind-traders:7");
    assert_eq!(page.evaluate("isInView('#answer')"), true);
    assert_eq!(page.evaluate("brokenWords('#result')"), json!([]));
    assert_eq!(page.evaluate("document.documentElement.scrollWidth"), 360);

    read(&service, "accounts", [1]);
    page.refresh();
    let choice = "document.forms[0].cache.value";
    assert_has(&page.text("select"), "accounts");
    assert_eq!(page.evaluate(choice), "products");
    page.reload();
    assert_eq!(page.evaluate(choice), "products");
}

#[test]
fn names_stay_text_on_the_page_and_single_words_in_a_shell() {
    const MARKUP: &str = "<img src=x onerror=\"document.title='broken'\">  &amp; `a` $HOME";
    let redis = Server::start();
    let service = Service::new(Framework::Axum, "", Some(&redis), guarded);
    let cache = service
        .items
        .caches
        .cache::<String>(MARKUP)
        .with_tag("<b>tag");
    service
        .runtime
        .block_on(cache.put(&("acme", 7), "the value".to_owned()));
    read(&service, "prices", [7]);
    read(&service, "-50%", [7]);

    let mut page = Tab::open(&service.url("/cache"));
    let found = page.look_up(MARKUP, "acme:7");
    assert_has(&found, "<img src=x");
    assert_has(&found, "Tags %3Cb%3Etag");
    assert_has(&page.on_card(MARKUP, "h2"), "&amp; `a`");
    assert_has(&page.look_up(MARKUP, "<img src=x>"), "L1 No entry.");
    assert_eq!(page.seen("#commands"), "");
    let signs_of_markup = page.evaluate("[document.images.length, document.title]");
    assert_eq!(signs_of_markup, json!([0, "Caches"]));

    page.look_up("prices", "7");
    assert_eq!(
        page.seen("#commands li code"),
        "cachectl --namespace web explain prices 7"
    );
    for (cache, key, arguments) in [
        (MARKUP, "acme:7", [MARKUP, "acme:7"].as_slice()),
        (
            MARKUP,
            "~7:#A:(1,2):!true",
            &["--force", MARKUP, "~7:#A:(1,2):!true"],
        ),
        ("prices", "-7", &["--force", "--", "prices", "-7"]),
        ("-50%", "7", &["--", "-50%25", "7"]),
    ] {
        page.look_up(cache, key);
        let button = "#commands div:first-child li:last-child button";
        page.evaluate(&format!("document.querySelector('{button}').focus()"));
        page.press_enter();
        wait_until("it is copied", || page.seen(button) == "Copied");
        let copied = page.evaluate("getSelection().toString()");
        let expected = [&["--namespace", "web", "evict"], arguments].concat();
        assert_eq!(arguments_in_a_shell(copied.as_str().unwrap()), expected);
    }
    let everything = page.text("html");
    assert!(!everything.contains("the value") && !everything.contains(&redis.url()));
}

/// What `cachectl` would be given by `command`.
fn arguments_in_a_shell(command: &str) -> Vec<String> {
    let script = format!("cachectl() {{ printf '%s\\n' \"$@\"; }}; {command}");
    let output = Command::new("sh").args(["-c", &script]).output().unwrap();
    let lines = String::from_utf8(output.stdout).unwrap();
    lines.lines().map(str::to_owned).collect()
}
