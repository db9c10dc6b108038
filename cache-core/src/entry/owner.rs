//! What tells apart callers whose keys read the same, and whose values may still differ.

use std::num::NonZeroU32;

use xxhash_rust::xxh3::xxh3_64;

/// Whom an entry is for: the function whose implicit key named it, and the order of the maps in
/// that key. Neither is part of the key's text, so an evict reaches the entry of any owner.
///
/// | Stored as | Means |
/// |---|---|
/// | 0 | Any function, and no order |
/// | Odd | The hash of a function, and no order |
/// | Even | The hash of an order in the high half, and in the low half that of a function, or 0 |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner(pub(super) u64);

impl Owner {
    /// The key was stated, so the entry is for whoever states it too.
    pub(crate) const ANY: Self = Self(0);

    pub(crate) fn function(path: &str) -> Self {
        Self(xxh3_64(path.as_bytes()) | 1)
    }

    #[inline]
    pub(crate) fn with_order(self, order: Option<NonZeroU32>) -> Self {
        order.map_or(self, |order| {
            Self(u64::from(order.get()) << 32 | self.0 << 1 & LOW_HALF)
        })
    }

    #[inline]
    pub(super) fn shares_with(self, other: Self) -> bool {
        let is_for_any_function = |it: Self| it.0 & LOW_HALF == 0;
        self == other
            || (self.order() == other.order()
                && (is_for_any_function(self) || is_for_any_function(other)))
    }

    /// Whether both have an order, and not the same.
    pub(crate) fn has_other_order(self, other: Self) -> bool {
        self.order() != other.order() && self.order().min(other.order()) != 0
    }

    #[inline]
    fn order(self) -> u64 {
        if self.0 & 1 == 1 { 0 } else { self.0 >> 32 }
    }
}

const LOW_HALF: u64 = u32::MAX as u64;
