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

/// How a site gives its [`CacheSpec`].
#[derive(Clone, Copy)]
pub enum SiteCache {
    /// A name without settings. It spares the compiler a function for each site.
    Named(&'static str),
    /// Any other.
    Built(fn() -> CacheSpec),
}

impl SiteCache {
    pub(crate) fn spec(self) -> CacheSpec {
        match self {
            Self::Named(name) => CacheSpec(name.to_owned(), Settings::new()),
            Self::Built(build) => build(),
        }
    }
}

/// One `#[cacheable]`.
pub struct ReadSite {
    /// Its cache and its settings.
    pub cache: SiteCache,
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
        let sites = Self::all().filter(|site| site.cache.spec().0 == cache);
        sites.fold(0, |bits, site| match site.key_parts {
            Some(parts @ ..64) => bits | (1 << parts),
            _ => u64::MAX,
        })
    }
}
