//! What users and generated code call. It is the only generic code, and holds no cache logic: it
//! turns a user's keys and results into calls on the read and the write path.

#[cfg(feature = "write-behind")]
pub mod behind;
mod call;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod declared_tag;
mod events;
mod evict_mode;
mod explain;
mod feed;
mod handle;
mod inherit;
mod invalidate;
mod key_part;
mod loaded;
mod naming;
mod near_keys;
mod probes;
#[doc(hidden)]
pub mod sql;
mod tags;

pub use handle::{Cache, Errors, ErrorsOf, Progress, Readiness, Warmup, WarmupState};
pub use inherit::{Inherited, inherit};
pub use invalidate::Invalidate;
pub use loaded::Loaded;
pub use naming::{CacheName, Holds, KeyedBy};
pub use tags::Tags;

/// What generated code calls. It is not part of the interface.
#[doc(hidden)]
pub mod private {
    pub use super::call::*;
    pub use super::declared_tag::TagPart;
    pub use super::key_part::{KeyPart, part};
    pub use super::naming::{CacheName, Encoded, Holds, KeyEncoder, KeyedBy, show_nothing};
    pub use super::probes::{Has, refuse_future};
    pub use super::tags::Tags;
    pub use crate::entry::DeclaredRules;
    pub use crate::entry::codec::{DeclaredValue, compare_by};
    pub use crate::entry::key::{Examinable, HiddenFields, ShowParts};
    pub use crate::instance::{CacheSpec, ReadSite, SiteCache};
    pub use crate::runtime::blocking::{plain_body, wait};
    pub use crate::{Codec, Consistency, L1Policy, Secret, Settings};
    pub use inventory::submit;
}
