//! Talking to PostgreSQL. `pgwire-replication` frames the messages, `postgres-protocol` does SCRAM
//! and `rustls` TLS. This puts them together, since `tokio-postgres` cannot open a replication
//! connection.

mod auth;
mod connection;
pub(crate) mod pgoutput;
mod replication;
mod server;
mod socket;
#[cfg(feature = "tls")]
mod tls;

pub(crate) use connection::Connection;
pub(crate) use pgwire_replication::Lsn;
pub(crate) use postgres_protocol::escape::{escape_identifier, escape_literal};
pub(crate) use replication::{Event, LogReader, LogStream};
pub(crate) use server::Server;
