//! What tells apart callers whose keys read the same, and whose values may still differ.

use std::num::NonZeroU32;

use xxhash_rust::xxh3::xxh3_64;

use super::argument_names;

/// `order` is the look of the key's parts, which counts only against another look.
const LOOK: u32 = 0b01;
const FUNCTION: u32 = 0b10;

/// Whom an entry is for. It is no part of the key's text, so an evict reaches the entry of any owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    /// With [`FUNCTION`], a hash of the function whose implicit key named the entry. Without it, the
    /// [`names`](Self::names) of a put, if any. Its last bit is [`LOOK`].
    pub(super) function: Option<NonZeroU32>,
    /// A hash of what the key's text leaves out, such as the order of a map.
    pub(super) order: Option<NonZeroU32>,
    /// A hash of a reader's arguments, if they could change places. It is not stored.
    pub(super) names: u32,
}

impl Owner {
    /// The key was stated, so the entry is for whoever states it too.
    pub(crate) const ANY: Self = Self {
        function: None,
        order: None,
        names: 0,
    };

    pub(crate) fn function(path: &str) -> Self {
        Self::of_function_hash(xxh3_64(path.as_bytes()))
    }

    #[expect(clippy::cast_possible_truncation, reason = "half a hash is a hash")]
    pub(super) fn of_function_hash(hash: u64) -> Self {
        Self {
            function: NonZeroU32::new((hash as u32 | 1) << 1),
            order: None,
            names: 0,
        }
    }

    #[inline]
    pub(crate) fn with_order(self, order: Option<NonZeroU32>) -> Self {
        Self { order, ..self }
    }

    #[inline]
    pub(super) fn with_look(self, look: NonZeroU32) -> Self {
        Self {
            function: NonZeroU32::new(self.bits() | LOOK),
            order: Some(look),
            ..self
        }
    }

    /// For a reader whose key is the arguments `names`.
    pub(crate) fn with_names(self, names: &str) -> Self {
        Self {
            names: argument_names::hash(names),
            ..self
        }
    }

    /// For a put whose key is the arguments `names`.
    pub(crate) fn of_put(names: &str) -> Self {
        Self {
            function: NonZeroU32::new(argument_names::hash(names)),
            ..Self::ANY
        }
    }

    #[inline]
    fn bits(self) -> u32 {
        self.function.map_or(0, NonZeroU32::get)
    }

    /// Whether this reader may take an entry of `other`.
    #[inline]
    pub(super) fn shares_with(self, other: Self) -> bool {
        let (own, theirs) = (self.bits(), other.bits());
        let fits_key = match (own & LOOK, theirs & LOOK) {
            (LOOK, 0) => other.order.is_none(),
            (0, LOOK) => self.order.is_none(),
            _ => self.order == other.order,
        };
        fits_key
            && if own & theirs & FUNCTION == 0 {
                !argument_names::are_swapped(self.names, theirs & !LOOK)
            } else {
                own | LOOK == theirs | LOOK
            }
    }

    /// Whether both have an order, and not the same.
    pub(crate) fn has_other_order(self, other: Self) -> bool {
        let orders = self.order.zip(other.order);
        orders.is_some_and(|(own, other)| own != other)
    }
}
