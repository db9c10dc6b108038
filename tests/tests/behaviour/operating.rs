//! Reloads, stats, explanations and the end of an instance.

use cache_core::{Delivery, Settings, State};
use cache_tests::rig::{Fleet, Logs, Op, eventually, seconds};
use cache_tests::run_on;
use serde_json::json;

run_on! {
    [local, memory] a_reloaded_ttl_applies_to_the_entries_that_exist,
    [local] the_settings_in_force_read_back_as_a_config,
    [memory, redis] the_kill_switch_sends_reads_to_the_origin_and_leaves_nothing_stale,
    [local] a_reload_that_needs_a_restart_changes_nothing,
    [memory] stats_serialize_print_and_show_a_cache_that_nothing_uses,
    [memory, redis] an_explanation_shows_the_levels_and_tags_and_not_the_value,
    [memory, redis] an_explanation_leaves_out_what_a_read_would_refuse,
    [memory, redis] shutdown_delivers_what_is_pending,
    [local, memory, redis] dropping_the_last_handle_leaves_no_task,
    [memory] an_evict_outlives_the_last_handle,
    [redis] dropping_the_last_handle_leaves_no_connection,
}

async fn a_reloaded_ttl_applies_to_the_entries_that_exist(mut fleet: Fleet) {
    let clock = fleet.stop_clock();
    let a = fleet.join("").await;
    a.read(1).await;
    clock.advance(seconds(5));
    assert_eq!(a.peek(1).await, Some(1));
    a.caches.reload(fleet.config("l2_ttl = '5s'")).unwrap();
    assert_eq!(a.peek(1).await, None);
    let settings = json!(a.caches.settings("rows").unwrap());
    assert_eq!([&settings["l1_ttl"], &settings["idle_ttl"]], ["5s", "off"]);
}

async fn the_settings_in_force_read_back_as_a_config(fleet: Fleet) {
    let a = fleet
        .join("l1_max_bytes = 1234567\nearly_refresh = 1.5\ncodec = 'json'")
        .await;
    a.read(1).await;
    let settings = a.caches.settings("rows").unwrap();
    let read: cache_core::Config = serde_json::from_value(json!({"defaults": settings})).unwrap();
    assert_eq!(read, cache_core::Config::default().defaults(settings));
    assert_eq!(a.caches.settings("unused"), None);
}

async fn the_kill_switch_sends_reads_to_the_origin_and_leaves_nothing_stale(fleet: Fleet) {
    let a = fleet.join("").await;
    a.read(1).await;
    a.caches.reload(fleet.config("bypass = true")).unwrap();
    fleet.origin.commit(1, 2);
    assert_eq!(
        (a.read(1).await, a.read(1).await, a.stats().bypassed),
        (2, 2, 2)
    );
    a.save(1, 3).await;
    assert_eq!(fleet.in_l2(1).await, None);
    a.caches.reload(fleet.config("")).unwrap();
    assert_eq!(
        (a.read(1).await, a.read(1).await, a.stats().l1_hits),
        (3, 3, 1)
    );
}

async fn a_reload_that_needs_a_restart_changes_nothing(fleet: Fleet) {
    let a = fleet.join("").await;
    a.read(1).await;
    let error = a
        .caches
        .reload(fleet.config("bypass = true\nl1_max_entries = 5"));
    assert!(error.unwrap_err().to_string().contains("l1_max_entries"));
    assert_eq!(a.peek(1).await, Some(1));
}

async fn stats_serialize_print_and_show_a_cache_that_nothing_uses(fleet: Fleet) {
    let a = fleet.join("[caches.rwos]\nl1_ttl = '1s'").await;
    for id in [1, 1, 1, 2] {
        a.read(id).await;
    }
    let stats = a.caches.stats();
    assert!(stats.unused().eq(["rwos"]));
    let rows = &json!(stats)["caches"]["rows"];
    assert_eq!(
        [&rows["l1_hits"], &rows["hit_rate"]],
        [&json!(2), &json!(0.5)]
    );
    assert_eq!(
        (
            a.stats().load_latency.count(),
            a.stats().store_latency.count()
        ),
        (2, 5)
    );
    let table = stats.to_string();
    assert!(
        table.contains("50.0%") && table.contains(r#""rwos" is configured but unused"#),
        "{table}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn counts_are_exact_under_concurrency() {
    let a = Fleet::memory().join("").await;
    let reader = |_| {
        let a = a.clone();
        tokio::spawn(async move {
            for id in (0..50).cycle().take(5000) {
                a.read(id).await;
            }
        })
    };
    futures_util::future::try_join_all((0..16).map(reader))
        .await
        .unwrap();
    let stats = a.stats();
    assert_eq!(stats.l1_hits + stats.l2_hits + stats.misses, 16 * 5000);
    assert_eq!((stats.loads, stats.misses - stats.joined), (50, 50));
}

async fn an_explanation_shows_the_levels_and_tags_and_not_the_value(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    let texts = a.caches.cache::<String>("texts").with_tag(&("shelf", 3));
    texts.put(&("acme", 7), "confidential".into()).await;
    let here = texts.explain(&("acme", 7)).await;
    assert!(here.l1().unwrap().tags().eq(["shelf:3"]));
    assert!(here.l2().unwrap().fresh_for() > seconds(200));
    assert!(!json!(here).to_string().contains("confidential"));

    assert_eq!(b.caches.explain("texts", "acme:7").await, None);
    _ = b.caches.cache::<String>("texts");
    let there = b.caches.explain("texts", "acme:7").await.unwrap();
    assert!(there.l1().is_none() && there.l2().is_some());
    b.caches.cache::<u64>("texts").put(&8, 1).await;
    let other_type = b.caches.explain("texts", "8").await.unwrap();
    assert!(other_type.l1().is_some() && other_type.l2().is_some());
    b.caches.invalidate().tag(&("shelf", 3)).await;
    for key in ["acme:7", "{a} b"] {
        assert_eq!(b.caches.explain("texts", key).await.unwrap().l2(), None);
    }
}

async fn an_explanation_leaves_out_what_a_read_would_refuse(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    let text = "x".repeat(100);
    a.caches.cache::<String>("texts").put(&7, text).await;
    let texts = b.caches.cache::<String>("texts");
    assert!(texts.explain(&7).await.l2().is_some());

    let other_type = b.caches.cache::<u64>("texts");
    assert_eq!(other_type.explain(&7).await.l2(), None);
    let small = texts
        .clone()
        .with_settings(Settings::new().max_value_bytes(50));
    assert_eq!(small.explain(&7).await.l2(), None);
    assert_eq!(texts.with_tag("shelf").explain(&7).await.l2(), None);
}

async fn shutdown_delivers_what_is_pending(fleet: Fleet) {
    let a = fleet.join("").await;
    a.read(1).await;
    a.tap
        .hold_request(Op::Write)
        .stop(a.update(1, 2))
        .await
        .cancel()
        .await;
    assert_eq!(a.caches.shutdown().await, Delivery::Applied);
    assert_eq!((fleet.in_l2(1).await, a.state()), (None, State::Closed));
    assert_eq!(
        (a.read(1).await, a.update(1, 3).await),
        (2, Delivery::Dropped)
    );
}

async fn dropping_the_last_handle_leaves_no_task(fleet: Fleet) {
    let tasks = || {
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks()
    };
    let a = fleet.join("").await;
    a.read(1).await;
    assert!(tasks() > 0);
    drop(a);
    eventually("every task ends", async || tasks() == 0).await;
}

async fn dropping_the_last_handle_leaves_no_connection(fleet: Fleet) {
    let a = fleet.join("").await;
    let proxy = a.proxy().clone();
    assert!(proxy.connections() > 0);
    drop(a);
    eventually("every connection closes", async || proxy.connections() == 0).await;
}

async fn an_evict_outlives_the_last_handle(fleet: Fleet) {
    let a = fleet.join("").await;
    a.read(1).await;
    let evict = a.caches.invalidate().key("rows", &1);
    drop(a);
    let body = async {
        tokio::time::sleep(seconds(5)).await;
        Ok::<_, ()>(())
    };
    evict.around(body).await.unwrap();
    assert_eq!(fleet.in_l2(1).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_key_fits_no_read_is_reported_once() {
    let (logs, a) = (Logs::capture(), Fleet::local().join("").await);
    a.rows().get(&("acme", 7)).await;
    a.rows().evict(&("other", 8)).await;
    assert_eq!(logs.count("number of parts"), 0);
    for cents in [199, 250] {
        a.rows().evict(&("acme", 7, cents)).await;
    }
    assert_eq!(logs.count("number of parts"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_handle_that_asks_for_another_l1_is_told_where_to_set_it() {
    let (logs, a) = (Logs::capture(), Fleet::local().join("").await);
    let _handle = a.rows().with_settings(Settings::new().l1_max_entries(3));
    assert_eq!(logs.count("`[caches.NAME]`"), 1);
    let settings = json!(a.caches.settings("rows"));
    assert_eq!(settings["l1_max_entries"], "10000");
}
