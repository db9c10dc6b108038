//! Every `#[cacheable]` in the program, whether or not it has been called.
//!
//! The linker collects them. So a new release knows what its code asks of a cache before it runs.

#![allow(
    missing_debug_implementations,
    reason = "these are public only for generated code"
)]

use crate::config::Settings;

/// A site's cache, and the settings that its code asks for.
pub struct CacheSpec(pub(crate) String, pub(crate) Settings);

/// One `#[cacheable]`.
pub struct ReadSite {
    /// Gives its cache and its settings.
    pub cache: fn() -> CacheSpec,
}

inventory::collect!(ReadSite);

impl ReadSite {
    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Self>.into_iter()
    }
}
