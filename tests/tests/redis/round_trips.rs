//! What each operation costs in commands.

use cache_tests::proxy::{Command, Proxy};
use cache_tests::server::Server;
use futures_util::future::join_all;

use crate::instance::{Instance, evict, load, put, until};

async fn start() -> (Server, Proxy, Instance) {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let instance = Instance::join(&proxy.url()).await;
    proxy.take_calls();
    (server, proxy, instance)
}

fn names(proxy: &Proxy) -> Vec<String> {
    proxy.take_calls().iter().map(Command::name).collect()
}

#[tokio::test]
async fn the_first_cold_miss_is_three_commands_and_a_hit_is_one() {
    let (_server, proxy, instance) = start().await;

    instance.load(1, "entry").await;
    assert_eq!(names(&proxy), ["MGET", "EVALSHA", "EVALSHA"]);
    instance.read(1).await.unwrap();
    assert_eq!(names(&proxy), ["MGET"]);
}

#[tokio::test]
async fn a_write_of_ten_thousand_keys_is_one_command() {
    let (server, proxy, instance) = start().await;
    instance
        .write((0..10_000).map(|id| put(id, "entry")).collect(), vec![])
        .await;
    proxy.take_calls();

    instance
        .write(vec![], (0..10_000).map(evict).collect())
        .await;

    assert_eq!(names(&proxy), ["EVALSHA"]);
    assert_eq!(server.command::<u64>(&["DBSIZE"]), 1);
}

#[tokio::test]
async fn a_flushed_script_is_sent_again_once() {
    let (server, proxy, instance) = start().await;
    server.run(&["SCRIPT", "FLUSH"]);

    instance.claim(1, load(1, None)).await;
    instance.claim(2, load(2, None)).await;

    assert_eq!(names(&proxy), ["EVALSHA", "EVAL", "EVALSHA"]);
}

#[tokio::test]
async fn concurrent_reads_share_an_mget_and_each_gets_its_own_value() {
    let (_server, proxy, instance) = start().await;
    let even = (0..100).step_by(2).map(|id| put(id, id.to_string()));
    instance.write(even.collect(), vec![]).await;
    proxy.take_calls();

    let values = join_all((0..100).map(|id| instance.read(id))).await;

    for (id, value) in values.into_iter().enumerate() {
        assert_eq!(value, (id % 2 == 0).then(|| id.to_string().into()));
    }
    assert_eq!(
        names(&proxy),
        ["MGET", "MGET"],
        "the first alone, then the rest"
    );
}

#[tokio::test]
async fn concurrent_calls_are_all_sent_before_any_is_answered() {
    let (server, proxy, instance) = start().await;
    server.freeze();

    let claims = join_all((0..20).map(|id| instance.claim(id, load(1, None))));
    tokio::join!(claims, async {
        let mut sent = 0;
        until("every claim is on its way", || {
            sent += proxy.take_calls().len();
            sent == 20
        })
        .await;
        server.thaw();
    });
}
