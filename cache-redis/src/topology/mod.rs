//! Keeps a connection to every primary, and takes each request to the right one.
//!
//! A standalone server is a Cluster of one primary that never moves, and with Sentinel it is one
//! that does. One task asks where the primaries are, one per primary keeps it connected, and one
//! keeps the subscription; so a dead server holds up only what is meant for it.

mod context;
mod layout;
mod link;
mod primary;
mod probe;
mod router;
mod routes;
mod scout;
mod status;
mod subscription;

pub(crate) use context::{Context, Deployment};
pub(crate) use link::Request;
#[cfg(feature = "write-behind")]
pub(crate) use probe::info_field;
pub(crate) use router::{Purpose, Router};
