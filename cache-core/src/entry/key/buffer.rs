//! The text of a key, which stays on the stack while it is short.

use std::fmt;

use arrayvec::ArrayString;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Room for a cache name and three UUIDs.
const INLINE_LEN: usize = 128;

#[derive(Clone)]
pub(super) struct Buffer {
    pub(super) text: Text,
    /// A hash of the order in which maps gave their entries, which the text has sorted. It is 0 if
    /// there was no map whose order may matter.
    pub(super) order: u32,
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
        self.add_order_of_part(part.order);
    }

    pub(super) fn add_order_of_part(&mut self, order: u32) {
        if order != 0 {
            self.add_to_order(&order.to_be_bytes());
        }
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
