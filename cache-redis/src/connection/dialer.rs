//! Opens connections.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use fred::clients::Client;
use fred::interfaces::ClientLike;
use fred::types::config::{
    Config, ConnectionConfig, PerformanceConfig, Server, ServerConfig, TcpConfig,
};
use futures_util::future::select_all;
use tokio::sync::oneshot;

use super::client::{Connection, send};
use super::command_error::CommandError;
use super::keepalive::Keepalive;
use crate::credentials::{Credentials, Login};
use crate::error::{Result, misconfigured, unavailable};
use crate::redis_url::Address;
use crate::tasks::{TaskGroup, ticks};

/// Attempts are staggered and overlap. So a slow network has seconds for its handshakes, while an
/// attempt whose packets are dropped does not delay the next.
const ATTEMPTS: u32 = 5;
const TICKS_BETWEEN_ATTEMPTS: u32 = 8;

/// How many messages a subscriber may fall behind before it loses some.
const MESSAGE_BACKLOG: usize = 4096;

/// The credentials, database and TLS settings with which to connect to any address.
#[derive(Clone)]
pub(crate) struct Dialer {
    pub(crate) login: Login,
    pub(crate) address_map: Option<AddressMap>,
    /// The addresses in the URL, which are not mapped.
    pub(crate) seeds: Vec<Address>,
    pub(crate) database: u8,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<super::tls::Tls>,
}

type MapAddress = Box<dyn Fn(&str, u16) -> (String, u16) + Send + Sync>;

/// Turns the host and port that a server announces into those at which it can be reached.
#[derive(Clone)]
pub(crate) struct AddressMap(pub(crate) Arc<AssertUnwindSafe<MapAddress>>);

impl std::fmt::Debug for AddressMap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("AddressMap")
    }
}

impl Dialer {
    /// A connection for commands, which logs in again before its credentials expire.
    pub(crate) async fn dial(&self, address: &Address, tasks: &TaskGroup) -> Result<Connection> {
        let credentials = self.login.fetch().await?;
        let connection = self.first_attempt(address, &credentials, tasks, 1).await?;
        let renew = keep_logged_in(
            connection.client.clone(),
            address.clone(),
            self.login.clone(),
            credentials,
        );
        connection.tasks.spawn(renew);
        Ok(connection)
    }

    /// A connection that buffers pub/sub messages. It cannot log in again once it has subscribed.
    pub(crate) async fn dial_subscriber(
        &self,
        address: &Address,
        credentials: &Credentials,
        tasks: &TaskGroup,
    ) -> Result<Connection> {
        self.first_attempt(address, credentials, tasks, MESSAGE_BACKLOG)
            .await
    }

    /// Returns the result of the first attempt that ends, whether it succeeded or failed.
    async fn first_attempt(
        &self,
        address: &Address,
        credentials: &Credentials,
        tasks: &TaskGroup,
        backlog: usize,
    ) -> Result<Connection> {
        let attempts = select_all((0..ATTEMPTS).map(|index| {
            Box::pin(async move {
                ticks(index * TICKS_BETWEEN_ATTEMPTS).await;
                self.attempt(address, credentials, tasks, backlog).await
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
        credentials: &Credentials,
        tasks: &TaskGroup,
        backlog: usize,
    ) -> Result<Connection> {
        let client = self.client(address, credentials, backlog);
        let (own_tasks, close_on_drop) = tasks.child();
        let connection = Connection {
            address: address.clone(),
            client: client.clone(),
            keepalive: Arc::new(Keepalive::default()),
            tasks: own_tasks.clone(),
            _close_on_drop: close_on_drop,
        };

        // Closing aborts fred's router task: dropping a client closes nothing, and QUIT waits for a
        // peer that may be dead. If the router task ends by itself, that closes the connection.
        let router = client.connect();
        let abort = router.abort_handle();
        let (report, ended) = oneshot::channel();
        let group = own_tasks.clone();
        own_tasks.spawn_with_cleanup(std::future::pending(), async move { abort.abort() });
        own_tasks.spawn_with_cleanup(async {}, async move {
            let _ = report.send(router.await);
            group.stop();
        });

        // fred sends commands only once it has connected and logged in, so a PONG proves both.
        let handshake = tokio::select! {
            biased;
            ended = ended => match ended {
                Ok(Ok(Err(error))) => Err(error),
                _ => return Err(connection.lost_error()),
            },
            pong = send(&client, "PING", &[]) => pong,
        };
        handshake.map_err(|error| match CommandError::from_fred(&error, address) {
            CommandError::Denied { .. } => misconfigured(
                "the Redis user's ACL denies the command PING or SELECT: add +ping +select",
            ),
            error => error.into(),
        })?;

        let (keepalive, group) = (connection.keepalive.clone(), own_tasks.clone());
        own_tasks.spawn(async move {
            keepalive.timed_out(|| send(&client, "PING", &[])).await;
            group.stop();
        });
        Ok(connection)
    }

    fn client(&self, address: &Address, credentials: &Credentials, backlog: usize) -> Client {
        let server = match address {
            Address::Unix(path) => ServerConfig::Unix { path: path.clone() },
            Address::Tcp { host, port } => {
                let map = self
                    .address_map
                    .as_ref()
                    .filter(|_| !self.seeds.contains(address));
                let (host, port) =
                    map.map_or_else(|| (host.clone(), *port), |map| (map.0.0)(host, *port));
                let server = Server::new(host, port);
                #[cfg(feature = "tls")]
                let server = Server {
                    tls_server_name: self.tls.as_ref().and_then(|tls| tls.server_name.clone()),
                    ..server
                };
                ServerConfig::Centralized { server }
            }
        };
        let Credentials { user, password, .. } = credentials.clone();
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

async fn keep_logged_in(client: Client, address: Address, login: Login, mut current: Credentials) {
    loop {
        let next = login.successor(&current).await;
        let words = next
            .user
            .iter()
            .chain(&next.password)
            .map(|it| it.clone().into());
        match send(&client, "AUTH", &words.collect::<Vec<_>>()).await {
            Ok(_) => current = next,
            Err(error) => {
                let error =
                    cache_core::store::StoreError::from(CommandError::from_fred(&error, &address));
                tracing::warn!(%error, "Redis did not take the renewed credentials");
            }
        }
    }
}
