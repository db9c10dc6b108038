//! What waiting cannot mend is an error at once, which names the cause and shows no password.

use std::sync::Arc;

use cache_core::Clock;
use cache_core::store::{InstanceId, Member, Store, StoreErrorKind};
use cache_redis::RedisStore;
use cache_tests::server::Server;

use crate::instance::{Instance, eventually};

/// The user `shop`, with the password `secret`, exactly as the manual gives it.
pub(crate) fn documented_user() -> Vec<&'static str> {
    let manual = include_str!("../../../docs/redis.md");
    let rule = &manual[manual.find("ACL SETUSER shop").unwrap()..];
    rule[..rule.find("```").unwrap()]
        .split_whitespace()
        .collect()
}

pub(crate) async fn assert_refused(store: &RedisStore, cause: &str) {
    let Err(error) = Instance::open(store).await else {
        panic!("{store:?} opened, in spite of: {cause}");
    };
    assert_eq!(error.kind(), StoreErrorKind::Misconfigured);
    assert!(error.to_string().contains(cause), "{cause}: {error}");
    assert!(!format!("{error:?}").contains("secret"), "{error:?}");
}

pub(crate) async fn assert_url_refused(url: &str, cause: &str) {
    assert_refused(&RedisStore::new(url).unwrap(), cause).await;
}

#[tokio::test]
async fn a_wrong_password_or_database_is_named() {
    let (locked, open) = (Server::with_config("requirepass right"), Server::start());
    let (locked, open) = (locked.address(), open.address());
    for (url, cause) in [
        (format!("redis://:secret@{locked}"), "user name or password"),
        (
            format!("redis://nobody:secret@{locked}"),
            "user name or password",
        ),
        (format!("redis://nobody@{open}"), "user name or password"),
        (format!("redis://{locked}"), "needs a password"),
        (format!("redis://{open}/99"), "no database"),
    ] {
        assert_url_refused(&url, cause).await;
    }
}

#[tokio::test]
async fn each_missing_permission_is_named() {
    let server = Server::start();
    let url = format!("redis://shop:secret@{}/1", server.address());
    let user = documented_user();
    let rules = user.iter().filter(|word| word.starts_with(['+', '~', '&']));

    for rule in rules.filter(|rule| !["+cluster|slots", "+asking"].contains(rule)) {
        server.run(&["ACL", "DELUSER", "shop"]);
        server.run(&user.iter().filter(|word| *word != rule).collect::<Vec<_>>());
        assert_url_refused(&url, rule).await;
    }
}

#[tokio::test]
async fn a_password_that_changes_later_is_reported_until_it_is_back() {
    let server = Server::start();
    server.run(&documented_user());
    let instance = Instance::join(&format!("redis://shop:secret@{}", server.address())).await;

    server.run(&["ACL", "DELUSER", "shop"]);
    eventually("a heartbeat names the cause", async || {
        let error = instance.heartbeat().await.err()?;
        (error.kind() == StoreErrorKind::Misconfigured).then_some(())
    })
    .await;

    server.run(&documented_user());
    instance.catch_up().await;
}

#[tokio::test]
async fn a_url_of_the_wrong_topology_names_the_right_one() {
    let alone = Server::start();
    let node = Server::with_config("cluster-enabled yes");
    let sentinel = Server::sentinel("");
    let (alone, node, sentinel) = (alone.address(), node.address(), sentinel.address());
    for (url, cause) in [
        (format!("redis://{node}"), "use a redis-cluster://"),
        (format!("redis://{sentinel}"), "use a redis-sentinel://"),
        (format!("redis-cluster://{alone}"), "use a redis://"),
        (format!("redis-sentinel://{alone}/main"), "use a redis://"),
        (
            format!("redis-sentinel://{sentinel}/main"),
            "no service called main",
        ),
    ] {
        assert_url_refused(&url, cause).await;
    }
}

#[tokio::test]
async fn a_namespace_is_required() {
    let server = Server::start();
    let member = Member::new(None, InstanceId(1), Clock::default(), Arc::new(drop));
    let opened = RedisStore::new(server.url()).unwrap().open(member).await;
    let error = opened.err().unwrap();
    assert_eq!(error.kind(), StoreErrorKind::Misconfigured);
    assert!(error.to_string().contains("`namespace`"), "{error}");
}

#[test]
fn debug_shows_no_password() {
    let builder = RedisStore::builder("redis-sentinel://user:secret@host/main")
        .password("secret")
        .sentinel_password("secret");
    let shown = format!("{builder:?} {:?}", builder.clone().build().unwrap());
    assert!(
        shown.contains("host") && !shown.contains("secret"),
        "{shown}"
    );
}
