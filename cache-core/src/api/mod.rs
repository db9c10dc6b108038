//! The typed layer: macros and handles turn a user's keys and results into calls on the erased read
//! and write paths. It holds no cache logic, and they share all of it.

mod background;
mod batch;
#[cfg(feature = "write-behind")]
pub mod behind;
mod events;
mod explain;
mod handle;
mod inherit;
mod invalidate;
mod kind;
mod lookup;
mod manner;
pub(crate) mod naming;
mod site;
mod tags;
mod verdict;
mod writes;

pub use explain::{Explanation, Sighting};
pub use handle::{Cache, Errors, ErrorsOf, Progress, Readiness, Warmup, WarmupState};
pub use inherit::inherit;
pub use invalidate::Invalidate;
pub use kind::Loaded;
pub use naming::{CacheName, Holds, KeyedBy};
pub use tags::Tags;

/// What generated code calls. It is not part of the interface.
#[doc(hidden)]
pub mod private {
    pub use super::background::{lend, own};
    pub use super::batch::collect_like;
    pub use super::kind::{Kind, Probe, refuse_type_parameter, storable};
    pub use super::lookup::{Lookup, Read};
    pub use super::naming::{CacheName, Holds, Key, KeyEncoder, KeyPart, KeyedBy, part};
    pub use super::site::{Site, Target, stated};
    pub use super::tags::Tags;
    pub use super::verdict::{keep, same};
    pub use super::writes::Writes;
    pub use crate::{Consistency, Secret, Settings};
}
