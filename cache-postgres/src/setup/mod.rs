//! What the feed needs in the database: reading it, checking it and creating what is missing.

mod catalog;
mod check;
mod locks;
mod marker;
mod name;
mod publication;
mod schema;
mod slot;
mod snapshot;
mod status;

pub(crate) use catalog::Catalog;
pub(crate) use check::{check_rights, check_tables, lacking_partitions, warn_of_nulls};
pub(crate) use locks::{SetupLock, Signals, advertise, try_claim};
pub(crate) use marker::Marker;
pub(crate) use name::FeedName;
pub(crate) use publication::{PublicationPlan, Repairs};
pub(crate) use slot::{Lifespan, Slot, drop_if_idle, drop_own_slots};
pub(crate) use snapshot::Snapshot;
pub(crate) use status::{SlotState, Status};
