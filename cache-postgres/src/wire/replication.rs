//! The replication connection: the log comes in, and confirmations go out.

use std::convert::Infallible;
use std::time::Duration;

use pgwire_replication::Lsn;
use pgwire_replication::protocol::framing::{MessageReader, write_copy_data, write_query};
use pgwire_replication::protocol::{
    BackendMessage, ErrorFields, ReplicationCopyData, encode_standby_status_update, parse_copy_data,
};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use tokio::io::{BufReader, ReadHalf, WriteHalf};
use tokio::sync::watch;

use super::connection::{Connection, Purpose, TIMEOUT, within};
use super::pgoutput::{self, Message};
use super::server::Server;
use super::socket::Socket;
use crate::error::FeedError;

/// Each confirmation also tells the server that the feed is alive.
const CONFIRM_INTERVAL: Duration = Duration::from_millis(100);

type Buffered = BufReader<Box<dyn Socket>>;

/// A replication connection that has not taken the slot yet.
pub(crate) struct LogStream {
    /// It takes SQL too, and owns the temporary slots that it makes.
    pub(crate) connection: Connection,
    /// The server process at the other end.
    pub(crate) pid: i32,
}

pub(crate) enum Event {
    Message(Message),
    /// The server has sent all that it has to send up to this position.
    Progress(Lsn),
}

impl LogStream {
    pub(crate) async fn open(server: &Server) -> Result<Self, FeedError> {
        let mut connection = Connection::open_for(Purpose::Replication, server).await?;
        // Such a database may hold any bytes, and the server would refuse to send them as UTF-8.
        let send_bytes_unchecked = "SELECT set_config('client_encoding', 'SQL_ASCII', false) \
             WHERE current_setting('server_encoding') = 'SQL_ASCII'";
        connection.execute(send_bytes_unchecked).await?;
        let pid = connection.fetch("SELECT pg_backend_pid()").await?;
        Ok(Self { connection, pid })
    }

    /// Takes the slot, and streams the publication from where the slot stands.
    pub(crate) async fn start(
        self,
        slot: &str,
        publication: &str,
    ) -> Result<(LogReader, Confirmer), FeedError> {
        let slot = escape_identifier(slot);
        // Version 1 of the protocol sends a transaction only once it has committed.
        let command = format!(
            "START_REPLICATION SLOT {slot} LOGICAL 0/0 \
             (proto_version '1', publication_names {}, messages 'true')",
            escape_literal(&escape_identifier(publication)),
        );
        let socket = BufReader::with_capacity(64 << 10, self.connection.into_socket()?);
        let (socket, mut writer) = tokio::io::split(socket);
        let reader = MessageReader::new();
        let mut log = LogReader { socket, reader };
        within(TIMEOUT, async {
            let sent = write_query(&mut writer, &command).await;
            sent.map_err(FeedError::network)?;
            while !log.receive().await?.is_copy_both_response() {}
            Ok(())
        })
        .await?;
        Ok((log, Confirmer(writer)))
    }
}

pub(crate) struct LogReader {
    socket: ReadHalf<Buffered>,
    reader: MessageReader,
}

impl LogReader {
    /// A cancelled call loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Event, FeedError> {
        loop {
            let message = self.receive().await?;
            if matches!(message.tag, b'c' | b'C') {
                return Err(FeedError::network("the server ended the stream"));
            }
            if !message.is_copy_data() {
                continue;
            }
            let event = match parse_copy_data(message.payload) {
                Ok(ReplicationCopyData::XLogData { data, .. }) => {
                    pgoutput::parse(data).map(Event::Message)
                }
                Ok(ReplicationCopyData::KeepAlive { wal_end, .. }) => {
                    Some(Event::Progress(wal_end))
                }
                Err(_) => None,
            };
            return event.ok_or_else(|| FeedError::malformed("a change"));
        }
    }

    /// The next message, unless it is an error.
    async fn receive(&mut self) -> Result<BackendMessage, FeedError> {
        let message = self.reader.read(&mut self.socket).await;
        let message = message.map_err(FeedError::network)?;
        if !message.is_error() {
            return Ok(message);
        }
        let ErrorFields { code, message, .. } = ErrorFields::parse(&message.payload);
        Err(FeedError::server(
            code.unwrap_or_default(),
            &message.unwrap_or_default(),
        ))
    }
}

pub(crate) struct Confirmer(WriteHalf<Buffered>);

impl Confirmer {
    /// Keeps telling the server that it may forget the log up to `position`.
    pub(crate) async fn keep_confirming(
        mut self,
        position: watch::Receiver<Lsn>,
    ) -> Result<Infallible, FeedError> {
        loop {
            let update = encode_standby_status_update(*position.borrow(), 0, false);
            let sent = write_copy_data(&mut self.0, &update).await;
            sent.map_err(FeedError::network)?;
            tokio::time::sleep(CONFIRM_INTERVAL).await;
        }
    }
}
