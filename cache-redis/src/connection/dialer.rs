//! Opens connections.

use std::sync::Arc;

use fred::clients::Client;
use fred::interfaces::ClientLike;
use fred::types::config::{
    Config, ConnectionConfig, PerformanceConfig, Server, ServerConfig, TcpConfig,
};
use futures_util::future::select_all;
use tokio::sync::oneshot;

use super::client::{Connection, send};
use super::failure::Failure;
use super::silence::Silence;
use crate::error::{Result, misconfigured, unavailable};
use crate::location::{Address, Credentials};
use crate::tasks::{Tasks, ticks};

/// Attempts overlap, so that a slow network has seconds for its handshakes while one attempt that
/// went into a black hole holds nothing up.
const ATTEMPTS: u32 = 5;
const TICKS_BETWEEN_ATTEMPTS: u32 = 8;

/// How many messages a subscriber may fall behind before it loses some.
const MESSAGE_BACKLOG: usize = 4096;

/// What it takes to connect, but for the address.
#[derive(Clone)]
pub(crate) struct Dialer {
    pub(crate) credentials: Credentials,
    pub(crate) database: u8,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<super::tls::Tls>,
}

impl Dialer {
    /// A connection for commands.
    pub(crate) async fn dial(&self, address: &Address, tasks: &Tasks) -> Result<Connection> {
        self.race(address, tasks, 1).await
    }

    /// A connection with room for messages.
    pub(crate) async fn dial_subscriber(
        &self,
        address: &Address,
        tasks: &Tasks,
    ) -> Result<Connection> {
        self.race(address, tasks, MESSAGE_BACKLOG).await
    }

    async fn race(&self, address: &Address, tasks: &Tasks, backlog: usize) -> Result<Connection> {
        let attempts = select_all((0..ATTEMPTS).map(|index| {
            Box::pin(async move {
                ticks(index * TICKS_BETWEEN_ATTEMPTS).await;
                self.attempt(address, tasks, backlog).await
            })
        }));
        tokio::select! {
            (first, ..) = attempts => first,
            () = ticks(ATTEMPTS * TICKS_BETWEEN_ATTEMPTS) => {
                Err(unavailable(format!("Redis at {address} did not answer")))
            }
        }
    }

    async fn attempt(
        &self,
        address: &Address,
        tasks: &Tasks,
        backlog: usize,
    ) -> Result<Connection> {
        let client = self.client(address, backlog);
        let (life, close_on_drop) = tasks.child();
        let connection = Connection {
            address: address.clone(),
            client: client.clone(),
            silence: Arc::new(Silence::default()),
            life: life.clone(),
            _close_on_drop: close_on_drop,
        };

        // Dropping a client closes nothing, and QUIT waits for a peer that may be dead.
        let router = client.connect();
        let abort = router.abort_handle();
        let (report, ended) = oneshot::channel();
        let owner = life.clone();
        life.spawn_with_cleanup(std::future::pending(), async move { abort.abort() });
        life.spawn_with_cleanup(async {}, async move {
            let _ = report.send(router.await);
            owner.stop();
        });

        // The router takes commands only once it has connected and logged in.
        let greeting = tokio::select! {
            biased;
            ended = ended => match ended {
                Ok(Ok(Err(error))) => Err(error),
                _ => return Err(connection.lost()),
            },
            pong = send(&client, "PING", &[]) => pong,
        };
        greeting.map_err(|error| match Failure::of(&error, address) {
            Failure::Denied { .. } => misconfigured(
                "the Redis user's ACL denies the command PING or SELECT: add +ping +select",
            ),
            failure => failure.into(),
        })?;

        let (silence, owner) = (connection.silence.clone(), life.clone());
        life.spawn(async move {
            silence.too_long(|| send(&client, "PING", &[])).await;
            owner.stop();
        });
        Ok(connection)
    }

    fn client(&self, address: &Address, backlog: usize) -> Client {
        let server = match address {
            Address::Unix(path) => ServerConfig::Unix { path: path.clone() },
            Address::Tcp { host, port } => {
                let server = Server::new(host.as_str(), *port);
                #[cfg(feature = "tls")]
                let server = Server {
                    tls_server_name: self.tls.as_ref().and_then(|tls| tls.server_name.clone()),
                    ..server
                };
                ServerConfig::Centralized { server }
            }
        };
        let Credentials { user, password } = self.credentials.clone();
        let config = Config {
            server,
            // Without a password fred does not log in, and would act as the default user.
            password: password.or_else(|| user.as_ref().map(|_| String::new())),
            username: user,
            database: Some(self.database).filter(|database| *database != 0),
            #[cfg(feature = "tls")]
            tls: self.tls.as_ref().map(|tls| tls.config.clone()),
            ..Config::default()
        };
        let performance = PerformanceConfig {
            broadcast_channel_capacity: backlog,
            ..PerformanceConfig::default()
        };
        let connection = ConnectionConfig {
            max_command_attempts: 1,
            tcp: TcpConfig {
                nodelay: Some(true),
                ..TcpConfig::default()
            },
            ..ConnectionConfig::default()
        };
        Client::new(config, Some(performance), Some(connection), None)
    }
}
