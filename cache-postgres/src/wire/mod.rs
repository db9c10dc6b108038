//! Talking to PostgreSQL. `tokio-postgres` logs in and runs queries, on a socket that is opened here.
//! It cannot stream the log, so for that the socket is taken back, and `pgwire-replication` frames
//! the messages.

#[cfg(feature = "tls")]
mod certificate;
mod connection;
mod host;
mod password_file;
pub(crate) mod pgoutput;
mod replication;
mod server;
mod socket;
#[cfg(feature = "tls")]
mod tls;
mod url;

pub(crate) use connection::Connection;
pub(crate) use pgwire_replication::Lsn;
pub(crate) use postgres_protocol::escape::{escape_identifier, escape_literal};
pub(crate) use replication::{Confirmer, Event, LogReader, LogStream};
pub(crate) use server::Server;
