//! The text of a key, which stays on the stack while it is short.

use std::fmt;

use arrayvec::ArrayString;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Room for a cache name and three UUIDs.
const INLINE_LEN: usize = 128;

#[derive(Clone)]
pub(super) struct Buffer {
    pub(super) text: Text,
    /// A hash of what the text leaves out: the order in which maps gave their entries, the spelling of
    /// decimals and instants, and hidden fields. It is 0 if there is nothing of the kind.
    pub(super) order: u32,
    /// Whether keys that are not equal may have this text, as two orders of a map do.
    pub(super) is_ambiguous: bool,
    /// Whether text of an unknown kind was respelled.
    pub(super) has_two_spellings: bool,
    /// Set only for a part that is examined by itself.
    pub(super) is_plain_newtype: bool,
    /// A hash of the `Debug` and `Hash` of the parts that are not plain. It is 0 if there is an order.
    pub(super) look: u32,
    /// A sum over the names of its structs and their fields, which holds only within the process. It
    /// is 0 if there is no struct.
    pub(super) outline: u64,
}

#[derive(Clone)]
pub(super) enum Text {
    Inline(ArrayString<INLINE_LEN>),
    Heap(String),
}

impl Buffer {
    #[inline]
    pub(super) fn new() -> Self {
        Self {
            text: Text::Inline(ArrayString::new()),
            order: 0,
            is_ambiguous: false,
            has_two_spellings: false,
            is_plain_newtype: false,
            look: 0,
            outline: 0,
        }
    }

    #[inline]
    pub(super) fn as_str(&self) -> &str {
        match &self.text {
            Text::Inline(text) => text,
            Text::Heap(text) => text,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, more: &str) {
        if let Text::Inline(text) = &mut self.text
            && text.try_push_str(more).is_ok()
        {
            return;
        }
        self.push_on_heap(more);
    }

    pub(super) fn append(&mut self, part: &Self) {
        self.push(part.as_str());
        if part.order != 0 {
            self.add_spelling(&part.order.to_string());
        }
        self.is_ambiguous |= part.is_ambiguous;
        self.has_two_spellings |= part.has_two_spellings;
        self.outline = self.outline.wrapping_add(part.outline);
    }

    pub(super) fn truncate(&mut self, len: usize) {
        match &mut self.text {
            Text::Inline(text) => text.truncate(len),
            Text::Heap(text) => text.truncate(len),
        }
    }

    /// A name is known by its address, which saves reading it.
    #[inline]
    pub(super) fn add_to_outline(&mut self, name: &'static str) {
        let id = (name.as_ptr().addr() ^ name.len().rotate_right(8)) as u64;
        let mixed = id.wrapping_mul(0xbf58_476d_1ce4_e5b9);
        self.outline = self.outline.wrapping_add(mixed ^ (mixed >> 32));
    }

    pub(super) fn add_order_of_part(&mut self, order: u32) {
        if order != 0 {
            self.add_to_order(&order.to_be_bytes());
        }
    }

    /// Notes how the part that ends the text was spelt. Its place counts, or `(1.0, 1)` would pass for
    /// `(1, 1.0)`.
    pub(super) fn add_spelling(&mut self, spelling: &str) {
        self.add_to_order(format!("{} {spelling}", self.as_str().len()).as_bytes());
    }

    pub(super) fn add_to_order(&mut self, next: &[u8]) {
        let hash = xxh3_64_with_seed(next, self.order.into());
        self.order = ((hash >> 32) as u32).max(1);
    }

    #[cold]
    fn push_on_heap(&mut self, more: &str) {
        match &mut self.text {
            Text::Inline(text) => self.text = Text::Heap([text.as_str(), more].concat()),
            Text::Heap(text) => text.push_str(more),
        }
    }
}

impl fmt::Write for Buffer {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.push(more);
        Ok(())
    }
}
