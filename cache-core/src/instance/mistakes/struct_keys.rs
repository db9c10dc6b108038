//! Tells a write whose key is a whole row from reads whose key is its id, and the reverse.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::entry::key::has_fields;
use crate::instance::read_sites::ReadSite;

#[derive(Default)]
pub(super) struct StructKeys {
    /// Whether a read has used a key without fields, and whether one with.
    seen: [AtomicBool; 2],
    /// The [`ReadSite::key_types`] of the cache's functions.
    site_types: OnceLock<Vec<Option<&'static str>>>,
}

impl StructKeys {
    pub(super) fn note(&self, key: &str) {
        let seen = &self.seen[usize::from(has_fields(key))];
        if !seen.load(Relaxed) {
            seen.store(true, Relaxed);
        }
    }

    /// Whether no read of `cache` can have the key of a write with arguments of these `types`.
    pub(super) fn rule_out(&self, cache: &str, types: &str, has_fields: bool) -> bool {
        let sites = self.site_types.get_or_init(|| {
            let sites = ReadSite::all().filter(|site| site.cache.spec().0 == cache);
            sites.map(|site| site.key_types).collect()
        });
        let is_seen = |has_fields: bool| self.seen[usize::from(has_fields)].load(Relaxed);
        if is_seen(has_fields) || sites.contains(&Some(types)) {
            return false;
        }
        // Before the first read, only the names of the types can tell.
        let are_scalars =
            |types: Option<&str>| types.is_some_and(|it| it.split(',').all(is_scalar));
        is_seen(!has_fields)
            || (has_fields && !sites.is_empty() && sites.iter().copied().all(are_scalars))
    }
}

/// Any other name may be an alias or a newtype of the struct that the write takes.
fn is_scalar(name: &str) -> bool {
    let width = name.strip_prefix(['u', 'i']);
    matches!(width, Some("8" | "16" | "32" | "64" | "128" | "size"))
        || ["str", "String", "char", "bool", "Uuid"].contains(&name)
        || name.ends_with("Id")
}
