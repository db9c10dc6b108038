//! What each operation costs in commands.

use cache_core::store::{Claimed, Event, Guard, Put, Token};
use cache_tests::proxy::{Command, Proxy};
use cache_tests::server::Server;
use futures_util::future::join_all;

use crate::instance::{Instance, evict, key, load, put, record, until};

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
async fn concurrent_claims_and_fills_share_scripts_and_each_gets_its_own_answer() {
    let (_server, proxy, instance) = start().await;
    for id in (0..100).step_by(2) {
        instance.claim(id, load(7000, None)).await;
    }
    proxy.take_calls();

    let claims = join_all((0..100).map(|id| instance.claim(id, load(id.into(), None)))).await;
    assert_eq!(names(&proxy), ["EVALSHA"; 2], "one alone, then the rest");
    let fill = async |id: u32| {
        let (key, value) = (key(id), record(id.to_string()));
        instance.session.fill(&key, Token(id.into()), value).await
    };
    let fills = join_all((0..100).map(fill)).await;
    assert_eq!(names(&proxy), ["EVALSHA"; 2]);

    for (id, (claimed, filled)) in (0..).zip(claims.into_iter().zip(fills)) {
        let was_free = id % 2 == 1;
        let other = Claimed::Loading(Token(7000));
        assert_eq!(claimed, if was_free { Claimed::Granted } else { other });
        assert_eq!(filled.unwrap(), was_free);
        let value = was_free.then(|| id.to_string().into());
        assert_eq!(instance.read(id).await, value);
    }
}

#[tokio::test]
async fn concurrent_writes_share_a_script_and_a_message_and_each_gets_its_own_receipt() {
    let (_server, proxy, instance) = start().await;
    let write = |id: u32| match id % 3 {
        0 => instance.write(vec![], vec![evict(id)]),
        1 => instance.write(vec![put(id, "entry")], vec![]),
        _ => {
            let unclaimed = Put::new(key(id), Guard::Token(Token(1)), record("entry"));
            instance.write(vec![unclaimed], vec![])
        }
    };

    let receipts = join_all((0..99).map(write)).await;

    assert_eq!(names(&proxy), ["EVALSHA"; 2]);
    instance.catch_up().await;
    assert_eq!(instance.count(|it| matches!(it, Event::Written { .. })), 2);
    for (id, receipt) in receipts.iter().enumerate() {
        assert_eq!(receipt.stored, [&[][..], &[true], &[false]][id % 3]);
    }
}

/// One script applies its evicts after its puts, whichever came first.
#[tokio::test]
async fn concurrent_writes_to_one_key_keep_their_order() {
    let (_server, _proxy, instance) = start().await;

    tokio::join!(
        biased;
        instance.write(vec![], vec![evict(0)]),
        instance.write(vec![], vec![evict(1)]),
        instance.write(vec![put(1, "entry")], vec![]),
    );

    assert_eq!(instance.read(1).await, Some("entry".into()));
}

#[tokio::test]
async fn a_batch_does_not_wait_for_the_answer_to_the_one_before() {
    let (server, proxy, instance) = start().await;
    server.freeze();

    let claims = join_all((0..20).map(|id| instance.claim(id, load(1, None))));
    tokio::join!(claims, async {
        let mut sent = 0;
        until("the first claim and the batch are on their way", || {
            sent += proxy.take_calls().len();
            sent == 2
        })
        .await;
        server.thaw();
    });
}
