//! Which caches a lease is for.

use xxhash_rust::xxh3::xxh3_64;

use super::invalidation::Target;

/// The strict caches of a leaseholder, as a Bloom filter. A store only keeps the number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LeaseScope(pub u128);

impl LeaseScope {
    /// Every cache. It is also the scope of a lease that was stored without one.
    pub const ALL: Self = Self(u128::MAX);

    /// The cache with this escaped name. Every release must pick the same three bits.
    pub(crate) fn of(cache: &str) -> Self {
        let hash = xxh3_64(cache.as_bytes());
        Self(
            [0, 7, 14]
                .iter()
                .fold(0, |bits, shift| bits | 1 << (hash >> shift & 127)),
        )
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether a write to `target` can change one of its caches. A tag can be on any entry.
    pub(crate) fn is_affected_by(self, target: &Target) -> bool {
        target
            .cache()
            .is_none_or(|cache| self.with(Self::of(cache)) == self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bits_of_a_name_never_change() {
        assert_eq!(LeaseScope::of("accounts").0, 0x0401_0000_0001_0000);
    }
}
