//! Passwords that expire, imitated by rotating an ACL user's.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use cache_core::store::Event;
use cache_redis::{Credentials, RedisStore};
use cache_tests::proxy::Proxy;
use cache_tests::rig::{Logs, seconds};
use cache_tests::server::Server;

use crate::instance::{Instance, eventually, evict, until};

/// A server whose user has one valid token at a time, and a store that asks for it.
struct Issuer {
    server: Server,
    proxy: Proxy,
    /// The callback fails while this is 0.
    token: Arc<AtomicU64>,
}

impl Issuer {
    fn start() -> Self {
        let server = Server::with_config("user default off\nuser shop on ~* &* +@all");
        let (proxy, token) = (Proxy::start(&server), Arc::default());
        Self {
            server,
            proxy,
            token,
        }
    }

    fn rotate(&self, token: u64) {
        self.server.run(&[
            "ACL",
            "SETUSER",
            "shop",
            "resetpass",
            &format!(">secret{token}"),
        ]);
        self.token.store(token, SeqCst);
    }

    async fn open(&self, lifetime: u64) -> Instance {
        let token = self.token.clone();
        let store = RedisStore::builder(format!("redis://shop@{}", self.proxy.address()));
        let store = store.credentials(move || {
            let token = token.load(SeqCst);
            async move {
                let credentials = Credentials::new(format!("secret{token}"));
                (token > 0)
                    .then(|| credentials.expires_in(seconds(lifetime)))
                    .ok_or("no token today")
            }
        });
        Instance::open(&store.build().unwrap()).await.unwrap()
    }
}

#[tokio::test]
async fn a_new_connection_takes_the_current_token() {
    let issuer = Issuer::start();
    issuer.rotate(1);
    let instance = issuer.open(3600).await;
    instance.catch_up().await;
    issuer.rotate(2);
    issuer.proxy.cut();
    instance.catch_up().await;
    instance.load(1, "entry").await;
}

#[tokio::test]
async fn open_connections_log_in_again_and_miss_no_write() {
    let (issuer, logs) = (Issuer::start(), Logs::capture());
    issuer.rotate(1);
    let instance = issuer.open(1).await;
    instance.catch_up().await;
    let mut writes = 0;
    for token in 2..5 {
        issuer.rotate(token);
        // One for commands, and one for the subscription.
        let mut logins = 0;
        eventually("both connections have the new token", async || {
            instance.write(vec![], vec![evict(1)]).await;
            writes += 1;
            let commands = issuer.proxy.take_commands();
            let has_token =
                |words: &[bytes::Bytes]| words.iter().any(|it| *it == format!("secret{token}"));
            logins += commands.iter().filter(|it| has_token(&it.words)).count();
            (logins >= 2).then_some(())
        })
        .await;
    }
    instance.catch_up().await;
    until("the replaced subscriptions are closed", || {
        issuer.proxy.connections() == 2
    })
    .await;

    let events = instance.events.lock();
    let heard = events.iter().filter_map(|event| match event {
        Event::Written { position, .. } => Some(position.count),
        _ => None,
    });
    assert_eq!(heard.collect::<Vec<_>>(), (1..=writes).collect::<Vec<_>>());
    assert_eq!(logs.count("secret"), 0);
}

#[tokio::test]
async fn a_callback_that_fails_is_an_outage_with_its_cause() {
    let issuer = Issuer::start();
    let instance = issuer.open(3600).await;
    let error = instance.heartbeat().await.unwrap_err().to_string();
    assert!(error.contains("no token today"), "{error}");
    issuer.rotate(1);
    instance.catch_up().await;
}
