//! What the feed needs in the database: reading it, checking it and creating what is missing.

mod catalog;
mod check;
mod locks;
mod marker;
mod name;
mod publication;
mod slot;
mod snapshot;
mod status;

pub(crate) use catalog::Catalog;
pub(crate) use check::{check_rights, check_tables, warn_of_nulls};
pub(crate) use locks::{SetupLock, advertise};
pub(crate) use marker::Marker;
pub(crate) use name::FeedName;
pub(crate) use publication::PublicationPlan;
pub(crate) use slot::{create_slot, drop_slot};
pub(crate) use snapshot::Snapshot;
pub(crate) use status::Status;
