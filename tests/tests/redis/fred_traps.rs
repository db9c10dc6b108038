//! What fred does that `RedisStore` is built around. A failure here means a workaround can go.

use std::time::Duration;

use cache_tests::proxy::Proxy;
use cache_tests::server::Server;
use fred::prelude::{Client, ClientLike, Config, EventInterface, PubsubInterface};
use fred::types::{ClusterHash, ConnectHandle, CustomCommand, Value};

use crate::instance::until;

async fn connect(url: &str) -> (Client, ConnectHandle) {
    let client = Client::new(Config::from_url(url).unwrap(), None, None, None);
    let router = client.init().await.unwrap();
    (client, router)
}

async fn call(
    client: &Client,
    name: &'static str,
    args: &[&str],
) -> Result<Value, fred::error::Error> {
    let command = CustomCommand::new_static(name, ClusterHash::Random, false);
    client.custom(command, args.to_vec()).await
}

#[tokio::test]
async fn an_mget_that_looks_like_a_message_gets_the_next_reply() {
    let server = Server::start();
    server.run(&["MSET", "a", "message", "b", "another key's"]);
    let (client, _router) = connect(&server.url()).await;

    let mget = tokio::select! {
        biased;
        mget = call(&client, "MGET", &["a", "a", "a"]) => mget,
        _ = call(&client, "GET", &["b"]) => unreachable!("its reply went to the MGET"),
    };

    assert_eq!(mget.unwrap(), Value::from("another key's"));
}

#[tokio::test]
async fn a_refused_subscription_returns_ok() {
    let server = Server::start();
    server.run(&["ACL", "SETUSER", "default", "resetchannels"]);
    let (client, _router) = connect(&server.url()).await;

    assert!(client.subscribe("news").await.is_ok());
}

#[tokio::test]
async fn subscribe_as_a_plain_command_gets_its_refusal_or_else_the_next_reply() {
    let server = Server::start();
    server.run(&["ACL", "SETUSER", "default", "resetchannels", "&news"]);
    let (client, _router) = connect(&server.url()).await;

    let refusal = call(&client, "SUBSCRIBE", &["gossip"]).await.unwrap_err();
    assert!(refusal.details().starts_with("NOPERM"));
    let answer = tokio::select! {
        biased;
        answer = call(&client, "SUBSCRIBE", &["news"]) => answer,
        _ = call(&client, "PING", &[]) => unreachable!("its reply went to the SUBSCRIBE"),
    };
    assert_eq!(answer.unwrap().into_array()[0], Value::from("pong"));
}

#[tokio::test]
async fn without_a_policy_the_router_ends_with_its_connection_and_later_commands_hang() {
    let server = Server::start();
    let (client, router) = connect(&server.url()).await;

    server.restart();
    router.await.unwrap().unwrap_err();

    tokio::time::pause();
    let ping = tokio::time::timeout(Duration::from_secs(3600), call(&client, "PING", &[]));
    ping.await.unwrap_err();
}

#[tokio::test]
async fn a_connection_outlives_its_client_and_ends_with_its_router() {
    let server = Server::start();
    let proxy = Proxy::start(&server);
    let (client, router) = connect(&proxy.url()).await;
    let mut messages = client.message_rx();
    client.subscribe("news").await.unwrap();
    call(&client, "PING", &[]).await.unwrap();

    drop(client);
    server.run(&["PUBLISH", "news", "still here"]);
    messages.recv().await.unwrap();

    router.abort();
    until("the connection is closed", || proxy.connections() == 0).await;
}

#[tokio::test]
async fn a_plain_client_hands_a_redirect_to_its_caller() {
    let server = Server::start();
    let (client, _router) = connect(&server.url()).await;

    for redirect in ["MOVED 1 :1", "ASK 1 :1"] {
        let script = "return redis.error_reply(ARGV[1])";
        let error = call(&client, "EVAL", &[script, "0", redirect]).await;
        assert_eq!(error.unwrap_err().details(), redirect);
    }
}

#[test]
fn its_config_shows_the_password_and_takes_any_scheme() {
    let config = Config::from_url("http://user:secret@host").unwrap();
    assert!(format!("{config:?}").contains("secret"));
}
