//! What each operation costs in commands.

use std::time::Duration;

use cache_core::store::{Claimed, Event, Group, Guard, Put, Token, Write};
use cache_tests::proxy::{Command, Proxy};
use cache_tests::server::Server;
use futures_util::FutureExt;
use futures_util::future::join_all;

use crate::instance::{Instance, LONG, evict, key, load, put, record, until};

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

fn put_under_claim(id: u32) -> Put {
    Put::new(key(id), Guard::Token(Token(1)), record("entry"))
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
    assert_eq!(names(&proxy), ["MGET"]);
}

#[tokio::test]
async fn concurrent_claims_and_fills_share_scripts_and_each_gets_its_own_answer() {
    let (_server, proxy, instance) = start().await;
    for id in (0..100).step_by(2) {
        instance.claim(id, load(7000, None)).await;
    }
    proxy.take_calls();

    let claims = join_all((0..100).map(|id| instance.claim(id, load(id.into(), None)))).await;
    assert_eq!(names(&proxy), ["EVALSHA"]);
    let fill = async |id: u32| {
        let (key, value) = (key(id), record(id.to_string()));
        instance.session.fill(&key, Token(id.into()), value).await
    };
    let fills = join_all((0..100).map(fill)).await;
    assert_eq!(names(&proxy), ["EVALSHA"]);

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
    for id in (1..99).step_by(3) {
        instance.claim(id, load(1, None)).await;
    }
    proxy.take_calls();
    let write = |id: u32| match id % 3 {
        0 => instance.write(vec![], vec![evict(id)]),
        _ => instance.write(vec![put_under_claim(id)], vec![]),
    };

    let receipts = join_all((0..99).map(write)).await;

    assert_eq!(names(&proxy), ["EVALSHA"]);
    instance.catch_up().await;
    assert_eq!(instance.count(|it| matches!(it, Event::Written { .. })), 1);
    for (id, receipt) in receipts.iter().enumerate() {
        assert_eq!(receipt.stored, [&[][..], &[true], &[false]][id % 3]);
    }
}

/// One script applies its evicts after its puts, whichever came first.
#[tokio::test]
async fn a_put_does_not_undo_an_evict_that_shares_its_script() {
    let (_server, _proxy, instance) = start().await;
    instance.claim(1, load(1, None)).await;

    tokio::join!(
        biased;
        instance.write(vec![], vec![evict(1)]),
        instance.write(vec![put_under_claim(1)], vec![]),
    );

    assert_eq!(instance.read(1).await, None);
}

#[tokio::test]
async fn a_put_does_not_undo_an_evict_behind_a_write_that_was_dropped() {
    let (_server, _proxy, instance) = start().await;
    instance.claim(2, load(1, None)).await;
    let dropped = async {
        let write = Write::new(vec![], vec![evict(1)]);
        assert!(instance.session.write(&write).now_or_never().is_none());
    };

    tokio::join!(
        biased;
        dropped,
        instance.write(vec![], vec![evict(1), evict(2)]),
        instance.write(vec![put_under_claim(2)], vec![]),
    );

    assert_eq!(instance.read(2).await, None);
}

/// A round of a busy runtime is long, so callers would time out if each batch needed its own.
#[tokio::test]
async fn batches_that_are_answered_together_end_in_one_round_of_the_runtime() {
    const WRITES: usize = 1000;
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    let writes = join_all((0..WRITES).map(|_| instance.write(vec![], vec![evict(1)])));
    let mut rounds = 0;
    let count_rounds = async {
        loop {
            rounds += 1;
            // Holds the thread until Redis has had its turn.
            server.run(&["PING"]);
            tokio::task::yield_now().await;
        }
    };

    tokio::select! {
        _ = writes => {}
        () = count_rounds => {}
    }

    assert!(rounds < WRITES / 2, "{rounds} rounds");
}

#[tokio::test]
async fn stamps_that_share_a_script_each_keep_their_own_ttl() {
    let (server, proxy, instance) = start().await;
    let read = async |tags: &[&str], ttl: Duration| {
        let groups: Vec<_> = tags.iter().map(|&tag| Group::Tag(tag.into())).collect();
        instance.session.stamps(&groups, ttl).await.unwrap()
    };

    tokio::join!(
        biased;
        read(&["long", "both"], 100 * LONG),
        read(&["short", "both"], LONG),
    );

    assert_eq!(names(&proxy), ["EVALSHA"]);
    let lasts_long = |tag: &str| {
        let keys: Vec<String> = server.command(&["KEYS", &format!("*{tag}")]);
        server.command::<u64>(&["TTL", &keys[0]]) > LONG.as_secs()
    };
    assert_eq!(
        ["short", "long", "both"].map(lasts_long),
        [false, true, true]
    );
}

#[tokio::test]
async fn a_full_batch_does_not_wait_for_the_one_in_flight() {
    let (server, proxy, instance) = start().await;
    server.freeze();
    let is_sent = || !proxy.take_calls().is_empty();

    tokio::join!(instance.claim(0, load(1, None)), async {
        until("the first claim is on its way", is_sent).await;
        let claims = join_all((1..50).map(|id| instance.claim(id, load(1, None))));
        tokio::join!(claims, async {
            until("the batch is on its way", is_sent).await;
            server.thaw();
        });
    });
}

#[tokio::test]
async fn a_hit_survives_a_refused_claim_in_its_script() {
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    instance.write(vec![put(1, "entry")], vec![]).await;
    server.run(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
    let look_up = async |id: u32| {
        instance
            .session
            .claim(&key(id), load(id.into(), None))
            .await
    };

    let answers = join_all([0, 1, 2].map(look_up)).await;

    assert!(
        matches!(answers[..], [Err(_), Ok(Claimed::Found(_)), Err(_)]),
        "{answers:?}"
    );
}

#[tokio::test]
async fn many_refused_fills_publish_few_of_their_entries() {
    const FILLS: u32 = 1000;
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;
    let fill = async |id| {
        instance
            .session
            .fill(&key(id), Token(1), record("x".repeat(8000)))
            .await
    };

    assert!(
        join_all((0..FILLS).map(fill))
            .await
            .iter()
            .all(|it| matches!(it, Ok(false)))
    );

    instance.catch_up().await;
    let loaded = instance.count(|it| matches!(it, Event::Loaded(_)));
    let settled = instance.count(|it| matches!(it, Event::Settled(_)));
    assert_eq!(loaded + settled, FILLS as usize);
    assert!((1..200).contains(&loaded), "{loaded}");
}
