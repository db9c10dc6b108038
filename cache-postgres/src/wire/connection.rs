//! A logged-in connection to the primary, which runs one query at a time.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::host::Host;
use super::server::Server;
use super::socket::{Link, Negotiated, Socket};
use crate::error::{FeedError, code};

/// How long the server may take over a query, and by default over a login.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

/// Overrides the role's own settings, and says whether the server is a standby. It follows the login,
/// since proxies drop start-up parameters and a server refuses those that its version lacks.
const SET_UP_SESSION: &str = "
SELECT set_config(name, value, false) FROM (VALUES
  ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
  ('default_transaction_isolation', 'read committed'), ('default_transaction_read_only', 'off'),
  -- How the log prints dates and times.
  ('DateStyle', 'ISO'), ('TimeZone', 'UTC'),
  -- Two different floats must not print the same, and bytes have one spelling.
  ('extra_float_digits', '3'), ('bytea_output', 'hex'),
  -- Compiling a query of the catalog would take far longer than running it.
  ('jit', 'off'),
  -- The feed's own commits must not wait for a standby.
  ('synchronous_commit', 'local'),
  -- With these the server frees the slots and the locks of an instance that has gone silent.
  ('wal_sender_timeout', '5s'), ('idle_session_timeout', '30s')
) AS wanted (name, value) WHERE current_setting(name, true) IS NOT NULL;
SELECT to_json(pg_is_in_recovery())";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Queries,
    Replication,
}

pub(crate) struct Connection {
    client: Client,
    /// Moves the bytes, and is polled only during a query. `None` once the connection is broken.
    driver: Option<tokio_postgres::Connection<Link, Link>>,
    link: Link,
}

impl Connection {
    pub(crate) async fn open(server: &Server) -> Result<Self, FeedError> {
        Self::open_for(Purpose::Queries, server).await
    }

    /// Takes the first of the server's hosts that is a primary.
    pub(super) async fn open_for(purpose: Purpose, server: &Server) -> Result<Self, FeedError> {
        let (limit, mut errors) = (server.connect_timeout().unwrap_or(TIMEOUT), Vec::new());
        for host in server.hosts() {
            let opened = within(limit, async {
                let mut connection = Self::log_in(purpose, server, &host).await?;
                if connection.fetch(SET_UP_SESSION).await? {
                    let message = format!("{host} is a standby, and the feed needs the primary");
                    return Err(FeedError::setup(message));
                }
                Ok(connection)
            });
            match Box::pin(opened).await {
                Ok(connection) => return Ok(connection),
                Err(error) => errors.push(error),
            }
        }
        // The first gives the whole its kind, and a host that is away may come back as the primary.
        errors.sort_by_key(|it| !it.is_transient());
        Err(FeedError::joined(errors))
    }

    /// Under `sslmode` `allow` and `prefer`, a refusal is followed by a try with the other encryption.
    async fn log_in(purpose: Purpose, server: &Server, host: &Host) -> Result<Self, FeedError> {
        let (login, mut errors, mut tried) = (server.login(host), Vec::new(), None);
        for &encryption in server.encryptions(host) {
            let mut link = match server.open(host, encryption).await {
                Ok(link) if tried == Some(link.is_encrypted) => break,
                Ok(link) => link,
                Err(error) if error.is_connection_lost() => return Err(error),
                Err(error) => {
                    errors.push(error);
                    continue;
                }
            };
            tried = Some(link.is_encrypted);
            if purpose == Purpose::Replication {
                link.ask_for_replication();
            }
            match login.connect_raw(link.clone(), Negotiated).await {
                Ok((client, driver)) => {
                    let driver = Some(driver);
                    return Ok(Self {
                        client,
                        driver,
                        link,
                    });
                }
                Err(error) => errors.push(convert(&error)),
            }
            if !errors
                .last()
                .is_some_and(|it| it.has_code(code::INVALID_AUTHORIZATION))
            {
                break;
            }
        }
        errors.reverse();
        Err(FeedError::joined(errors))
    }

    /// Runs statements as one transaction.
    pub(crate) async fn execute(&mut self, sql: &str) -> Result<(), FeedError> {
        self.execute_within(TIMEOUT, sql).await
    }

    pub(crate) async fn execute_within(
        &mut self,
        limit: Duration,
        sql: &str,
    ) -> Result<(), FeedError> {
        self.run(limit, sql).await.map(drop)
    }

    /// Runs statements whose last row is one JSON value.
    pub(crate) async fn fetch<T: DeserializeOwned>(&mut self, sql: &str) -> Result<T, FeedError> {
        let messages = self.run(TIMEOUT, sql).await?;
        let json = messages.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok()?,
            _ => None,
        });
        let value = serde_json::from_str(json.unwrap_or_default());
        value.map_err(|_| FeedError::malformed("an answer"))
    }

    /// The last query must have succeeded, so that nothing of its answer is still to be read.
    pub(super) fn into_socket(self) -> Result<Box<dyn Socket>, FeedError> {
        self.link.take().ok_or_else(closed)
    }

    async fn run(
        &mut self,
        limit: Duration,
        sql: &str,
    ) -> Result<Vec<SimpleQueryMessage>, FeedError> {
        let driver = self.driver.as_mut().ok_or_else(closed)?;
        let mut query = pin!(self.client.simple_query(sql));
        let ended = tokio::select! {
            biased;
            answer = &mut query => return answer.map_err(|it| convert(&it)),
            ended = within(limit, driver.map(|it| it.map_err(|it| convert(&it)))) => ended,
        };
        // If the server said why it hangs up, that is the better cause.
        let cause = query.now_or_never().and_then(Result::err);
        self.driver = None;
        Err(cause
            .map(|it| convert(&it))
            .or(ended.err())
            .unwrap_or_else(closed))
    }
}

fn convert(error: &tokio_postgres::Error) -> FeedError {
    if let Some(error) = error.as_db_error() {
        return FeedError::server(error.code().code().to_owned(), error.message());
    }
    // A failed SCRAM exchange is an `io::Error` too, of one of these kinds.
    let not_network = [
        ErrorKind::InvalidInput,
        ErrorKind::InvalidData,
        ErrorKind::Other,
    ];
    let cause = error.source().unwrap_or(error);
    match cause.downcast_ref::<io::Error>() {
        Some(it) if !not_network.contains(&it.kind()) => FeedError::network(it),
        _ if error.is_closed() => closed(),
        _ => FeedError::setup(format!("{error}: {cause}")),
    }
}

fn closed() -> FeedError {
    FeedError::network("it has been closed")
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, FeedError>>,
) -> Result<T, FeedError> {
    let result = tokio::time::timeout(limit, work).await;
    result.unwrap_or_else(|_| Err(FeedError::network(format!("no answer within {limit:?}"))))
}
