//! The other tests mean something only if the harness's faults are real.

use std::time::Duration;

use cache_tests::proxy::Proxy;
use cache_tests::server::{Server, wait_until};

fn connect(url: String) -> redis::Connection {
    redis::Client::open(url).unwrap().get_connection().unwrap()
}

fn ping(connection: &mut redis::Connection) -> redis::RedisResult<()> {
    redis::cmd("PING").query(connection)
}

#[test]
fn a_restart_keeps_the_snapshot_or_nothing() {
    let server = Server::start();
    server.run(&["SET", "early", "1"]);
    server.snapshot();
    server.run(&["SET", "late", "1"]);

    server.restart_from_snapshot();
    assert_eq!(server.command::<Vec<String>>(&["KEYS", "*"]), ["early"]);
    server.restart();
    assert_eq!(server.command::<u64>(&["DBSIZE"]), 0);
}

#[test]
fn a_frozen_server_is_silent_until_it_thaws() {
    let server = Server::start();
    let mut connection = connect(server.url());
    let patience = Some(Duration::from_millis(50));
    connection.set_read_timeout(patience).unwrap();

    server.freeze();
    assert!(ping(&mut connection).unwrap_err().is_timeout());
    server.thaw();
    server.run(&["PING"]);
}

#[test]
fn a_half_open_connection_stays_so_after_the_proxy_heals() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let mut connection = connect(proxy.url());
    ping(&mut connection).unwrap();
    let patience = Some(Duration::from_millis(50));
    connection.set_read_timeout(patience).unwrap();

    proxy.black_hole();
    proxy.heal();
    assert!(ping(&mut connection).unwrap_err().is_timeout());
    ping(&mut connect(proxy.url())).unwrap();
}

#[test]
fn the_proxy_drops_one_message_and_cuts_only_subscribers() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let (mut plain, mut subscriber) = (connect(proxy.url()), connect(proxy.url()));
    let mut subscriber = subscriber.as_pubsub();
    subscriber.subscribe("news").unwrap();

    proxy.drop_next_message();
    server.run(&["PUBLISH", "news", "first"]);
    server.run(&["PUBLISH", "news", "second"]);
    let heard = subscriber.get_message().unwrap();
    assert_eq!(heard.get_payload_bytes(), b"second");

    proxy.cut_subscribers();
    wait_until("one connection is left", || proxy.connections() == 1);
    assert!(subscriber.get_message().is_err());
    redis::cmd("GET").arg("a").exec(&mut plain).unwrap();
    let calls = proxy.take_calls();
    assert_eq!(calls.len(), 1, "{calls:?}");
}
