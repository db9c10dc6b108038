//! Whose arguments an implicit key was made from.

/// The function whose implicit key named an entry. Another function's arguments mean other things.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner(pub(super) u64);

impl Owner {
    /// The key was stated, so the entry is for whoever states it too.
    pub(crate) const ANY: Self = Self(0);

    pub(crate) const fn function(name: &str) -> Self {
        Self(xxhash_rust::const_xxh3::xxh3_64(name.as_bytes()) | 1)
    }

    #[inline]
    pub(super) fn shares_with(self, other: Self) -> bool {
        self == other || self == Self::ANY || other == Self::ANY
    }
}
