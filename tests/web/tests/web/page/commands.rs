//! The `cachectl` commands that the page offers, run as an operator would paste them.

use std::process::Command;

use cache_core::{MemoryStore, Secret};
use cache_redis::RedisStore;
use cache_tests::cluster::Cluster;
use cache_tests::server::{Server, wait_until};

use super::tab::{TOKEN, Tab, assert_has, read, read_nested};
use crate::monitor::guarded;
use crate::service::{Framework, Service};

/// Runs `command` in a shell that has only `REDIS_URL`, and gives its output. It must succeed.
pub(super) fn run(command: &str, redis_url: &str) -> String {
    let script = format!(r#"cachectl() {{ "$0" "$@"; }}; {command}"#);
    let output = Command::new("sh")
        .args(["-c", &script, env!("CARGO_BIN_EXE_cachectl-for-the-page")])
        .env_remove("CACHE_NAMESPACE")
        .env("REDIS_URL", redis_url)
        .output()
        .unwrap();
    assert!(output.status.success(), "{command}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The commands under the answer, folded or not.
fn offered(page: &mut Tab) -> Vec<String> {
    let all = "[...document.querySelectorAll('#commands code')].map((it) => it.textContent)";
    serde_json::from_value(page.evaluate(all)).unwrap()
}

#[test]
fn commands_are_offered_only_where_they_can_work() {
    let redis = Server::start();
    let settings = "[caches.local]\nl2 = false";
    let service = Service::new(Framework::Axum, settings, Some(&redis), guarded);
    read(&service, "prices", [("acme", 7)]);
    read(&service, "local", [7]);
    read(&service, "tokens", [Secret("hunter2")]);
    let mut page = Tab::open(&service.url("/cache"));
    for (cache, key, actions) in [
        ("prices", "acme:7", ["explain", "evict"].as_slice()),
        ("prices", "acme:8", &["evict --force"]),
        ("local", "7", &["evict --force"]),
        ("items", "7", &["evict --force"]),
    ] {
        page.look_up(cache, key);
        let command = |action| format!("cachectl --namespace web {action} {cache} {key}");
        let commands: Vec<_> = actions.iter().map(command).collect();
        assert_eq!(offered(&mut page), commands);
        for command in commands {
            run(&command, &redis.url());
        }
    }
    for (cache, key, hint) in [
        ("prices", "text:123", "the made-up example"),
        ("prices", "acme:*", "No key is written like this"),
        ("prices", " ", "The key is empty"),
        ("tokens", "hunter2", "a key of that form"),
    ] {
        assert_has(&page.look_up(cache, key), hint);
        assert_eq!(page.seen("#commands"), "");
    }

    page.look_up("prices", "acme:9");
    assert_has(&page.seen("#result"), "REDIS_URL");
    redis.kill();
    page.wait_for_state("Redis is down");
    assert_eq!(page.seen("#commands") + &page.seen("#shell"), "");
    page.look_up("local", "7");
    assert_eq!(page.seen("#commands"), "");
}

#[test]
fn a_store_in_the_process_gets_no_commands() {
    let store = Box::new(MemoryStore::new());
    let service = Service::with_store(Framework::Axum, "", Some(store), guarded);
    read(&service, "prices", [7]);
    let mut page = Tab::open(&service.url("/cache"));
    assert_has(&page.look_up("prices", "7"), "L2 Entry value");
    assert_eq!(page.seen("#commands"), "");
}

#[test]
fn on_a_cluster_and_behind_a_prefix_an_entry_is_evicted_by_its_input_or_its_tag() {
    let cluster = Cluster::start();
    let [service, idle] = [Framework::Axum, Framework::Actix].map(|framework| {
        let store = Box::new(RedisStore::new(cluster.url()).unwrap());
        Service::with_store(framework, "", Some(store), guarded)
    });
    read_nested(&service, ("listings", 1), ("price list", 0..8));
    assert_eq!(service.get("/items/1/plain").status(), 200);
    let is_cached = |cache, key| {
        let explanation = service.items.caches.explain_any(cache, key);
        let explanation = service.runtime.block_on(explanation);
        explanation.l1().or(explanation.l2()).is_some()
    };

    let mut page = Tab::open(&idle.url("/admin/cache/"));
    page.name_cache("listings");
    page.submit("1", TOKEN);
    assert_has(&page.answer(), "L2 Entry value");
    assert_has(&page.seen("#commands"), "Evict that input");
    assert_has(&page.seen("#commands"), "8 inputs");
    let [.., of_input, of_its_cache] = &offered(&mut page)[..] else {
        panic!("no commands");
    };
    assert_has(of_input, "evict --force price%20list 7");
    run(of_input, &cluster.url());
    wait_until("the input and the listing are gone", || {
        !is_cached("price list", "7") && !is_cached("listings", "1")
    });
    assert!(is_cached("price list", "6"));
    run(&format!("{of_its_cache} --yes"), &cluster.url());
    wait_until("all inputs are gone", || !is_cached("price list", "6"));

    page.look_up("items", "~1");
    assert_eq!(page.seen("#near-keys"), "1");
    page.look_up("items", "1");
    let of_tag = offered(&mut page).pop().unwrap();
    assert_has(&of_tag, "evict-tag shelf:3");
    run(&of_tag, &cluster.url());
    wait_until("the item is gone", || !is_cached("items", "1"));

    // The instance is not down while the shard with its control hash lives.
    let shard_of = |key: &str| cluster.owner(cluster.slot(key)).unwrap();
    let shard_of_item = |id: &u8| shard_of(&format!("web:items:{id}"));
    let id = (20..99).find(|id| shard_of_item(id) != shard_of("{web}"));
    let id = id.unwrap();
    cluster.nodes()[shard_of_item(&id)].kill();
    let answer = page.look_up("items", &id.to_string());
    assert_has(&answer, "Redis did not answer");
    assert_eq!(page.seen("#commands"), "");
}
