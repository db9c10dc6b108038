//! What tells apart callers whose keys read the same, and whose values may still differ.

use std::num::NonZeroU32;

use xxhash_rust::xxh3::xxh3_64;

/// Whom an entry is for. It is no part of the key's text, so an evict reaches the entry of any owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    /// A hash of the function whose implicit key named the entry. `None` if the key was stated.
    pub(super) function: Option<NonZeroU32>,
    /// A hash of what the key's text leaves out, such as the order of a map.
    pub(super) order: Option<NonZeroU32>,
}

impl Owner {
    /// The key was stated, so the entry is for whoever states it too.
    pub(crate) const ANY: Self = Self {
        function: None,
        order: None,
    };

    pub(crate) fn function(path: &str) -> Self {
        Self::of_function_hash(xxh3_64(path.as_bytes()))
    }

    #[expect(clippy::cast_possible_truncation, reason = "half a hash is a hash")]
    pub(super) fn of_function_hash(hash: u64) -> Self {
        Self {
            function: NonZeroU32::new((hash as u32 | 1) << 1),
            order: None,
        }
    }

    #[inline]
    pub(crate) fn with_order(self, order: Option<NonZeroU32>) -> Self {
        Self { order, ..self }
    }

    #[inline]
    pub(super) fn shares_with(self, other: Self) -> bool {
        let functions = self.function.zip(other.function);
        self.order == other.order && functions.is_none_or(|(own, other)| own == other)
    }

    /// Whether both have an order, and not the same.
    pub(crate) fn has_other_order(self, other: Self) -> bool {
        let orders = self.order.zip(other.order);
        orders.is_some_and(|(own, other)| own != other)
    }
}
