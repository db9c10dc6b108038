//! Compares what `Debug` prints, although a `HashMap` or a `HashSet` prints in a random order.

use xxhash_rust::xxh3::xxh3_64;

/// A hash of `text`. If that has a map or a set, it is the same for any order of its items.
pub(super) fn digest(text: &str) -> u64 {
    // A struct has a space after its brace.
    let has_map = text.split('{').skip(1).any(|it| !it.starts_with(' '));
    if !has_map {
        return xxh3_64(text.as_bytes());
    }
    let items = text.split(", ").flat_map(|it| it.split(['{', '}']));
    items.fold(0, |sum, it| sum.wrapping_add(xxh3_64(it.as_bytes())))
}
