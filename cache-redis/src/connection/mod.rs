//! One connection to one server. Only this module knows fred.
//!
//! Each fred client here serves for one connection only: it never reconnects, follows a redirect or
//! asks a Sentinel. When fred does those itself, it replays commands long after their callers gave
//! up, stalls every node of a Cluster for one that is down, and stops for good at a hash slot in
//! migration.

mod client;
mod command;
mod command_error;
mod dialer;
mod keepalive;
mod reply;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "tls")]
mod verifier;

pub(crate) use client::{Connection, Messages, hash_slot};
pub(crate) use command::Command;
pub(crate) use command_error::CommandError;
pub(crate) use dialer::{AddressMap, Dialer};
pub(crate) use reply::Reply;
#[cfg(feature = "tls")]
pub(crate) use tls::TlsOptions;
