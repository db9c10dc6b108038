//! A session notices a broken connection by itself, and only a broken one.

use std::time::Duration;

use cache_core::store::{Event, StoreErrorKind, Write};
use cache_redis::RedisStore;
use cache_tests::proxy::Proxy;
use cache_tests::server::{Port, Server};

use crate::instance::{Instance, eventually, evict, put, until};

async fn start() -> (Server, Proxy, Instance) {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let instance = Instance::join(&proxy.url()).await;
    instance.write(vec![put(1, "entry")], vec![]).await;
    (server, proxy, instance)
}

#[tokio::test]
async fn a_session_opens_while_redis_is_unreachable_and_joins_later() {
    for fault in [Proxy::refuse, Proxy::black_hole] {
        let server = Server::start();
        let proxy = Proxy::start(&server);
        fault(&proxy);
        let instance = Instance::open(&RedisStore::new(proxy.url()).unwrap())
            .await
            .unwrap();
        assert_eq!(
            instance.heartbeat().await.unwrap_err().kind(),
            StoreErrorKind::Unavailable
        );

        proxy.heal();

        until("the session asks for a heartbeat", || {
            instance.heartbeats_needed() > 0
        })
        .await;
        instance.catch_up().await;
        instance.load(1, "entry").await;
    }
}

#[tokio::test]
async fn a_new_connection_serves_no_data_before_a_heartbeat() {
    let (_server, proxy, instance) = start().await;

    proxy.cut();
    until("both connections are back", || {
        instance.heartbeats_needed() == 2
    })
    .await;

    let error = instance.try_read(1).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Unavailable);
    instance.heartbeat().await.unwrap();
    assert_eq!(instance.read(1).await.unwrap(), "entry");
    assert_eq!(instance.epochs(), 1);
}

#[tokio::test]
async fn a_write_that_failed_is_not_sent_later() {
    let (_server, proxy, instance) = start().await;
    let write = Write::new(vec![], vec![evict(1)]);

    proxy.black_hole();
    for _ in ["in flight", "without a connection"] {
        let error = instance.session.write(&write).await.unwrap_err();
        assert_eq!(error.kind(), StoreErrorKind::Unavailable);
    }
    proxy.heal();

    assert_eq!(instance.reach(1).await.unwrap(), "entry");
}

#[tokio::test]
async fn steady_calls_that_give_up_do_not_hide_a_half_open_connection() {
    let (_server, proxy, instance) = start().await;
    proxy.black_hole();
    proxy.heal();

    eventually("a heartbeat succeeds", async || {
        let reply = tokio::time::timeout(Duration::from_millis(50), instance.heartbeat());
        reply.await.ok()?.ok()
    })
    .await;
    assert_eq!(instance.read(1).await.unwrap(), "entry");
}

#[tokio::test]
async fn a_lost_subscription_is_made_again() {
    for fault in [Proxy::cut_subscribers, Proxy::black_hole_subscribers] {
        let (_server, proxy, instance) = start().await;

        fault(&proxy);
        instance.catch_up().await;

        assert_eq!(instance.heartbeats_needed(), 1);
        assert_eq!(proxy.accepted(), 3, "the command connection stays");
    }
}

#[tokio::test]
async fn a_starved_runtime_keeps_its_connections() {
    let (server, proxy, instance) = start().await;
    // Until the last reply is old news.
    tokio::time::sleep(Duration::from_millis(250)).await;
    proxy.take_commands();
    server.freeze();

    let (reply, ()) = tokio::join!(instance.heartbeat(), async {
        until("the heartbeat is sent", || {
            !proxy.take_commands().is_empty()
        })
        .await;
        std::thread::sleep(Duration::from_secs(2));
        // The timers are overdue now, and the reply is still to come.
        tokio::time::sleep(Duration::from_millis(1)).await;
        server.thaw();
    });

    reply.unwrap();
    instance.catch_up().await;
    assert_eq!((proxy.accepted(), instance.heartbeats_needed()), (2, 0));
}

#[tokio::test]
async fn a_slow_server_keeps_its_connection_although_every_caller_gives_up() {
    let (_server, proxy, instance) = start().await;
    proxy.delay(Duration::from_millis(200));

    for _ in 0..100 {
        let _ = tokio::time::timeout(Duration::from_millis(20), instance.try_read(1)).await;
    }

    assert_eq!(instance.read(1).await.unwrap(), "entry");
    assert_eq!(proxy.accepted(), 2);
}

#[tokio::test]
async fn a_receiver_that_lags_says_so() {
    const BURST: &str = "for i = 1, 20000 do redis.call('PUBLISH', 'shop:0:fleet', '1 leased') end";
    let server = Server::start();
    let instance = Instance::join(&server.url()).await;

    server.run(&["EVAL", BURST, "0"]);
    instance.catch_up().await;

    let heard = instance.count(|event| *event == Event::Leased);
    assert!(heard < 20_000, "the burst was too small to lag behind");
    assert!(instance.heartbeats_needed() > 0);
}

#[tokio::test]
async fn a_replica_is_unavailable_until_it_is_promoted() {
    let (server, _proxy, instance) = start().await;
    let nobody = Port::reserve();

    server.run(&[
        "REPLICAOF",
        "127.0.0.1",
        &nobody.address().port().to_string(),
    ]);
    let error = instance.heartbeat().await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Unavailable, "{error}");
    assert!(instance.try_read(1).await.is_err());

    server.run(&["REPLICAOF", "NO", "ONE"]);
    instance.reach(1).await;
    assert_eq!(instance.epochs(), 2);
}

#[tokio::test]
async fn closing_or_dropping_leaves_no_task_and_no_connection() {
    let tasks = || {
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks()
    };
    for fault in [Proxy::heal, Proxy::refuse, Proxy::black_hole] {
        for close in [true, false] {
            let (_server, proxy, instance) = start().await;
            fault(&proxy);

            if close {
                instance.session.close().await;
                assert_eq!(tasks(), 0);
                assert!(instance.try_read(1).await.is_err());
            } else {
                drop(instance);
                until("the tasks have ended", || tasks() == 0).await;
            }
            until("the connections are closed", || proxy.connections() == 0).await;
        }
    }
}
