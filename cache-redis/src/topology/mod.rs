//! Keeps a connection to every primary, and takes each request to the right one.
//!
//! All three topologies share this code. A standalone server is treated as a Cluster of one primary
//! with a fixed address, and Sentinel as one whose address can change. One task discovers the
//! primaries, one per primary reconnects to it, and one keeps the subscription, so a dead server
//! delays only the requests that are meant for it.

mod backoff;
mod clock;
mod context;
mod discovery;
#[cfg(feature = "write-behind")]
mod durability;
pub(crate) mod failover;
mod identity;
mod large;
mod last_attempt;
mod primary;
mod primary_connection;
mod probe;
#[cfg(feature = "cli")]
mod read_only;
mod refusal;
mod router;
mod routing_table;
mod slot_map;
mod subscription;
mod trouble;
mod view;

pub(crate) use clock::ServerClock;
#[cfg(feature = "cli")]
pub(crate) use clock::parse_time;
pub(crate) use context::{ConnectOptions, Context};
#[cfg(feature = "write-behind")]
pub(crate) use durability::Durability;
pub(crate) use failover::Seen;
pub(crate) use identity::Identity;
pub(crate) use large::LARGE;
pub(crate) use primary_connection::Request;
#[cfg(feature = "cli")]
pub(crate) use read_only::call_at;
pub(crate) use router::{RequestKind, Router};
pub(crate) use view::View;
