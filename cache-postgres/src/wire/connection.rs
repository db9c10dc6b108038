//! A logged-in connection that runs one query at a time.

use std::time::Duration;

use bytes::Bytes;
use pgwire_replication::protocol::framing::{
    MessageReader, write_password_message, write_query, write_startup_message,
};
use pgwire_replication::protocol::{BackendMessage, ErrorFields};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, BufReader};

use super::auth::Login;
use super::server::Server;
use super::socket::Socket;
use crate::error::FeedError;

const PROTOCOL_3_0: i32 = 3 << 16;

/// How long the server may take over a login or a query.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The settings of every session, whatever the role's own are.
const SETTINGS: [(&str, &str); 7] = [
    ("client_encoding", "UTF8"),
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    // Compiling a query of the catalog would take far longer than running it.
    ("jit", "off"),
    // The feed's own commits must not wait for a standby.
    ("synchronous_commit", "local"),
    // With these the server frees the slot and the locks of an instance that has gone silent.
    ("wal_sender_timeout", "5s"),
    ("idle_session_timeout", "30s"),
];

/// After any error but the server's own, or a cancelled call, it must be dropped.
pub(crate) struct Connection {
    pub(super) socket: BufReader<Box<dyn Socket>>,
    pub(super) reader: MessageReader,
}

impl Connection {
    pub(crate) async fn open(server: &Server) -> Result<Self, FeedError> {
        Self::open_with(server, &[]).await
    }

    pub(super) async fn open_with(
        server: &Server,
        more: &[(&str, &str)],
    ) -> Result<Self, FeedError> {
        let identity = [
            ("user", server.user()),
            ("database", server.database()),
            ("application_name", &server.application_name),
            ("options", &server.options),
        ];
        let parameters = [&identity[..], &SETTINGS, more].concat();
        within(TIMEOUT, async {
            let mut connection = Self {
                socket: BufReader::with_capacity(64 << 10, server.open_socket().await?),
                reader: MessageReader::new(),
            };
            let sent = write_startup_message(&mut connection.socket, PROTOCOL_3_0, &parameters);
            sent.await.map_err(FeedError::network)?;
            connection.log_in(server).await?;
            Ok(connection)
        })
        .await
    }

    async fn log_in(&mut self, server: &Server) -> Result<(), FeedError> {
        let mut login = Login::new(server);
        loop {
            let message = receive(&mut self.reader, &mut self.socket).await?;
            if message.is_ready_for_query() {
                return login.finish();
            }
            if message.is_auth_request()
                && let Some(answer) = login.answer(&message.payload)?
            {
                let sent = write_password_message(&mut self.socket, &answer).await;
                sent.map_err(FeedError::network)?;
            }
        }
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
        within(limit, self.run(sql)).await.map(drop)
    }

    /// Runs a query whose result is one JSON value.
    pub(crate) async fn fetch<T: DeserializeOwned>(&mut self, sql: &str) -> Result<T, FeedError> {
        let row = within(TIMEOUT, self.run(sql)).await?;
        // A row starts with its number of columns and the length of the first, in six bytes.
        let json = row.get(6..).unwrap_or_default();
        serde_json::from_slice(json).map_err(|_| FeedError::malformed("an answer"))
    }

    /// Sends a replication command, and waits until the server starts to stream.
    pub(super) async fn start_streaming(&mut self, command: &str) -> Result<(), FeedError> {
        within(TIMEOUT, async {
            let sent = write_query(&mut self.socket, command).await;
            sent.map_err(FeedError::network)?;
            loop {
                let message = receive(&mut self.reader, &mut self.socket).await?;
                if message.is_copy_both_response() {
                    return Ok(());
                }
            }
        })
        .await
    }

    /// Gives the last row, or no bytes if there was none.
    async fn run(&mut self, sql: &str) -> Result<Bytes, FeedError> {
        let sent = write_query(&mut self.socket, sql).await;
        sent.map_err(FeedError::network)?;
        let mut result = Ok(Bytes::new());
        loop {
            match self.reader.read(&mut self.socket).await {
                Ok(message) if message.tag == b'D' => result = Ok(message.payload),
                Ok(message) if message.is_error() => result = Err(server_error(&message)),
                Ok(message) if message.is_ready_for_query() => return result,
                Ok(_) => {}
                // If the server said why it hangs up, that is the better cause.
                Err(error) => return result.and(Err(FeedError::network(error))),
            }
        }
    }
}

/// The next message, unless it is an error. A cancelled call loses nothing.
pub(super) async fn receive(
    reader: &mut MessageReader,
    socket: &mut (impl AsyncRead + Unpin),
) -> Result<BackendMessage, FeedError> {
    let message = reader.read(socket).await.map_err(FeedError::network)?;
    if message.is_error() {
        return Err(server_error(&message));
    }
    Ok(message)
}

fn server_error(message: &BackendMessage) -> FeedError {
    let ErrorFields { code, message, .. } = ErrorFields::parse(&message.payload);
    FeedError::server(code.unwrap_or_default(), &message.unwrap_or_default())
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, FeedError>>,
) -> Result<T, FeedError> {
    let result = tokio::time::timeout(limit, work).await;
    result.unwrap_or_else(|_| Err(FeedError::network(format!("no answer within {limit:?}"))))
}
