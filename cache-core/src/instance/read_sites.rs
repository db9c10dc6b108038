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
    /// How many parts its key has. `None` if the macro cannot tell, as for a list.
    pub key_parts: Option<usize>,
    /// The names of its parts' types. `None` unless each part is an argument.
    pub key_types: Option<&'static str>,
}

inventory::collect!(ReadSite);

impl ReadSite {
    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Self>.into_iter()
    }

    /// One bit for each number of parts that a key of a read of `cache` may have.
    pub(super) fn key_lengths(cache: &str) -> u64 {
        let sites = Self::all().filter(|site| (site.cache)().0 == cache);
        sites.fold(0, |bits, site| match site.key_parts {
            Some(parts @ ..64) => bits | (1 << parts),
            _ => u64::MAX,
        })
    }
}
