//! Keeps a connection to every primary, and takes each request to the right one.
//!
//! All three topologies share this code. A standalone server is treated as a Cluster of one primary
//! with a fixed address, and Sentinel as one whose address can change. One task discovers the
//! primaries, one per primary reconnects to it, and one keeps the subscription, so a dead server
//! delays only the requests that are meant for it.

mod backoff;
mod context;
mod discovery;
mod last_attempt;
mod primary;
mod primary_connection;
mod probe;
mod router;
mod routing_table;
mod slot_map;
mod subscription;

pub(crate) use context::{ConnectOptions, Context};
pub(crate) use primary_connection::Request;
#[cfg(feature = "write-behind")]
pub(crate) use probe::info_field;
pub(crate) use router::{RequestKind, Router};
