//! One connection to one server. Only this module knows fred.
//!
//! A fred client here has one life: it never reconnects, follows a redirect or asks a Sentinel.
//! Left to do those, it replays commands long after their callers gave up, stalls every node of a
//! Cluster for one that is down, and stops for good at a slot in migration.

mod client;
mod command;
mod dialer;
mod failure;
mod reply;
mod silence;
#[cfg(feature = "tls")]
mod tls;

pub(crate) use client::{Connection, hash_slot};
pub(crate) use command::Command;
pub(crate) use dialer::Dialer;
pub(crate) use failure::Failure;
pub(crate) use reply::Reply;
#[cfg(feature = "tls")]
pub(crate) use tls::TlsOptions;
