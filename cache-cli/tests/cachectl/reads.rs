//! `caches` and `explain`.

use std::future::ready;

use cache_tests::rig::{eventually, seconds};
use serde_json::json;

use crate::dead_letters::{WRITE_BEHIND, fail_writes};
use crate::program::Cachectl;
use crate::service::shop;

#[tokio::test(flavor = "multi_thread")]
async fn caches_counts_entries_and_bytes_and_tells_cleared_ones_apart() {
    let (server, service, cachectl) = shop("").await;
    for id in 0..3 {
        service.read(id, "old").await;
    }
    service.caches.invalidate().all("products").await;
    service.read(0, "new").await;
    service.caches.cache("price list").put(&1, 250).await;
    // None of these is an entry.
    let hold_off = service.caches.invalidate().key("products", &9);
    hold_off.hold_off(seconds(600)).await;
    server.run(&["SET", "shop:products:foreign", "text"]);
    server.run(&["RPUSH", "shop:jobs:queue", "item"]);

    let size = |key: &str| key.len() + server.command::<usize>(&["STRLEN", key]);
    let bytes: usize = (0..3)
        .map(|id| size(&format!("shop:products:acme:{id}")))
        .sum();
    let row = |name, entries, cleared, bytes| {
        json!({ "name": name, "entries": entries, "cleared": cleared, "bytes": bytes,
                "pending_writes": 0, "dead_letters": 0 })
    };
    let rows = [
        row("price%20list", 1, 0, size("shop:price%20list:1")),
        row("products", 1, 2, bytes),
    ];
    assert_eq!(cachectl.json("caches"), json!({ "caches": rows }));

    let run = cachectl.run("caches");
    let last: Vec<_> = run
        .stdout
        .lines()
        .last()
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!(
        last,
        ["products", "1", "2", &bytes.to_string(), "B", "0", "0"]
    );
    assert_eq!(run.stderr, "");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_keyspace_is_scanned_in_steps_with_progress_on_stderr() {
    let (server, service, cachectl) = shop("").await;
    let prices = service.caches.cache("prices");
    prices.put_many((0..1500).map(|id| (id, id))).await;
    let fill = "for i = 1, 20000 do redis.call('SET', 'other:' .. i, '') end";
    server.run(&["EVAL", fill, "0"]);

    let run = cachectl.run("caches --json");
    assert!(run.stdout.contains(r#""entries":1500,"#), "{run:?}");
    assert!(
        run.stderr.starts_with("scanned about 10000 of 215"),
        "{run:?}"
    );
    assert_eq!(server.info("cmdstat_keys"), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_describes_an_entry_but_not_its_value() {
    let (_server, service, cachectl) = shop("codec = 'json'\nversion = 4").await;
    service.read(7, "private").await;

    let explained = cachectl.json("explain shop:products:acme:7");
    assert_eq!(explained["key"], "products:acme:7");
    assert_eq!(explained["state"], "fresh");
    let entry = &explained["entry"];
    assert_eq!((&entry["bytes"], &entry["version"]), (&json!(9), &json!(4)));
    assert_eq!(entry["tags"], json!(["shelf:7"]));
    assert!((1800.0..=3600.0).contains(&entry["fresh_for"].as_f64().unwrap()));

    let text = cachectl.text("explain products acme:7");
    assert!(text.contains("9 bytes of json"), "{text}");
    assert!(!format!("{text}{explained}").contains("private"));
    assert_eq!(cachectl.json("explain products acme:8")["state"], "none");

    let absent = service.caches.cache::<u8>("absent");
    let _: Option<u8> = absent.get_or_load(&-1, || ready(None)).await;
    assert_eq!(
        cachectl.json("explain absent -1")["entry"]["negative"],
        true
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_says_why_an_entry_is_not_served() {
    let (server, service, cachectl) = shop("stale_if_error = '1h'").await;
    let expect = |key: &str, state: &str| {
        let text = cachectl.text(&format!("explain {key}"));
        assert!(text.contains(state), "{key}: {text}");
    };
    for id in 1..=5 {
        service.read(id, "row").await;
    }
    let pages = service.caches.cache::<String>("pages");
    let _: String = pages.get_or_load(&4, || service.read(4, "row")).await;
    expect("pages:4", "fresh\n");
    expect("pages:4", "made from   products:acme:4");

    let invalidate = || service.caches.invalidate();
    invalidate().tag(&("shelf", 1)).await;
    expect("products:acme:1", "void: its tag shelf:1 was evicted");
    invalidate()
        .tag(&("shelf", 2))
        .key("products", &("acme", 3))
        .soft()
        .await;
    expect("products:acme:2", "stale: a soft purge");
    expect("products:acme:3", "stale: a soft purge");
    invalidate()
        .key("products", &("acme", 4))
        .hold_off(seconds(600))
        .await;
    expect("products:acme:4", "no entry in Redis\nheld off");
    expect("pages:4", "void: it was made from products:acme:4");
    service.caches.clear().await;
    expect("products:acme:5", "void: its cache was cleared");
    server.run(&["SET", "shop:products:acme:6", "text"]);
    expect("products:acme:6", "unreadable: it is not a cache entry");

    let _: String = (pages.get_or_load(&5, || async {
        expect("pages:5", "a load or a put is running");
        String::new()
    }))
    .await;
    let brief = service
        .caches
        .cache("brief")
        .with_ttl_from(|_: &u8| seconds(1) / 5);
    brief.put(&1, 1).await;
    eventually("it is stale", async || {
        cachectl.json("explain brief 1")["reason"] == "its TTL has passed"
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_cuts_long_lists_short_in_text_only() {
    let (_server, service, cachectl) = shop("").await;
    let pages = service.caches.cache::<String>("pages");
    let pages = (0..22).fold(pages, |pages, id| pages.with_tag(&("topic", id)));
    let load = || async {
        for id in 0..25 {
            service.read(id, "row").await;
        }
        String::new()
    };
    let _: String = pages.get_or_load(&1, load).await;

    let entry = &cachectl.json("explain pages 1")["entry"];
    let [tags, inputs] = ["tags", "depends_on"].map(|it| entry[it].as_array().unwrap().len());
    assert!(tags >= 22 && inputs == 25, "{entry}");
    let text = cachectl.text("explain pages 1");
    for (label, all) in [("\ntag ", tags), ("\nmade from ", inputs)] {
        assert_eq!(text.matches(label).count(), 20, "{text}");
        assert!(text.contains(&format!("and {} more", all - 20)), "{text}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_says_which_rows_a_query_depends_on() {
    let (_server, service, cachectl) = shop("").await;
    let tags = [
        "sql:public.brands:id:0a:name",
        "sql:public.brands:id:0b:name",
        "sql:public.brands:id:@unknown",
        "sql:public.offers:@all:@any",
        "sql:@statement:ab-SELECT:depends-on-all-of:public.offers:needs-index-on-shop",
    ];
    let load = || async {
        let bodies = cache_core::__sql::Bodies::current().unwrap();
        bodies.depend_on(&tags.map(|it| cache_core::store::Group::Tag(it.into())));
        String::new()
    };
    let _: String = service.caches.cache("pages").get_or_load(&1, load).await;

    let text = cachectl.text("explain pages 1");
    let rows: Vec<_> = text
        .lines()
        .filter_map(|it| it.strip_prefix("depends on  "))
        .collect();
    assert_eq!(
        rows,
        [
            "public.brands, the rows with the 2 values of id that it looked for: updates of name",
            "public.offers, every row: any change",
            "The statement ab-SELECT depends on all of public.offers: an index on shop would narrow that",
        ]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn reading_needs_no_permission_to_write() {
    let (server, service, _) = shop(WRITE_BEHIND).await;
    service.read(7, "row").await;
    let mut manual = include_str!("../../../docs/cachectl.md").lines();
    let rule = manual.find(|it| it.starts_with("ACL SETUSER")).unwrap();
    server.run(&rule.split_whitespace().collect::<Vec<_>>());
    let url = format!("redis://reader:secret@{}", server.address());
    let cachectl = Cachectl::at(&url);

    assert_eq!(cachectl.json("caches")["caches"][0]["entries"], 1);
    assert_eq!(cachectl.json("explain products acme:7")["state"], "fresh");
    cachectl.fails("evict products acme:7", 1, "ACL denies");
    cachectl.fails("caches --namespace shpo", 3, "It has: shop");

    let _notes = fail_writes(&service, 1).await;
    let notes = &cachectl.json("caches")["caches"][0];
    assert_eq!(notes.get("pending_writes"), Some(&json!(null)));
    assert_eq!(notes.get("dead_letters"), Some(&json!(null)));
    assert_eq!(cachectl.text("caches").matches('?').count(), 2);
    assert_eq!(
        cachectl.json("explain notes 0")["pending_write"],
        "dead_letter"
    );
    server.run(&["ACL", "SETUSER", "reader", "-zscore"]);
    assert_eq!(cachectl.json("explain notes 0")["pending_write"], "unknown");
    server.run(&[
        "ACL", "SETUSER", "reader", "+eval", "+zcard", "+zrange", "+hget",
    ]);
    assert_eq!(cachectl.json("caches")["caches"][0]["dead_letters"], 1);

    server.run(&["ACL", "SETUSER", "reader", "-scan"]);
    cachectl.fails("caches", 1, "add +scan");
    cachectl.fails("explain prodcts 7", 3, "cannot be listed");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_needs_no_keys_for_an_encrypted_fleet() {
    let (server, _, cachectl) = shop("").await;
    let builder = cache_core::CacheManager::builder()
        .config(crate::service::config(""))
        .store(cache_redis::RedisStore::new(server.url()).unwrap());
    let caches = builder.encrypt_with([[1; 32]]).build().await.unwrap();
    eventually("it is healthy", async || {
        caches.health().state() == cache_core::State::Healthy
    })
    .await;
    let service = crate::service::Service { caches };
    service.read(7, "old").await;

    let explained = cachectl.json("explain products acme:7");
    let entry = &explained["entry"];
    assert_eq!(
        (&explained["state"], &entry["codec"]),
        (&json!("fresh"), &json!("ciphertext"))
    );
    assert_eq!(
        (&entry["negative"], &entry["tags"]),
        (&json!(false), &json!(["shelf:7"]))
    );
    assert_eq!(cachectl.json("caches")["caches"][0]["entries"], 1);
    cachectl.text("evict products acme:7");
    service.warm(7, "new").await;
}
