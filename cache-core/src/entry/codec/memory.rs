//! Estimates, in bytes, of the memory behind what serde shows. They suit the standard collections,
//! `serde_json::Value`, and an allocator that deals in blocks of 16 bytes.

/// A `String`, a `Vec` or a `BTreeMap` itself.
const HANDLE: usize = 24;

/// A `serde_json::Value`, which takes this much whatever it holds.
const DYNAMIC_VALUE: usize = 32;

/// A map has room for at least this many entries, as a node of a `BTreeMap` does.
const FEWEST_SLOTS: usize = 10;

/// A `String` or a buffer of `len` bytes.
#[inline]
pub(super) fn text(len: usize) -> usize {
    HANDLE
        + if len == 0 {
            0
        } else {
            (len + 8).next_multiple_of(16).max(32)
        }
}

/// A list apart from its elements.
pub(super) const LIST: usize = HANDLE + 16;

/// The least that an element of type `T` takes. Lists show their elements by reference, so its size
/// is not known.
#[inline]
pub(super) fn least_element<T: ?Sized>() -> usize {
    if std::any::type_name::<T>().ends_with("::Value") {
        DYNAMIC_VALUE
    } else {
        0
    }
}

/// A map apart from its `len` entries: the slots that it keeps free.
#[inline]
pub(super) fn map(len: usize) -> usize {
    let free = if len == 0 {
        0
    } else {
        FEWEST_SLOTS.saturating_sub(len).max(len / 2)
    };
    HANDLE + free * (HANDLE + DYNAMIC_VALUE)
}
