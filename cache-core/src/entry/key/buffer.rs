//! A string that stays on the stack while it is short.

use std::fmt;

use arrayvec::ArrayString;

/// Room for a cache name and three UUIDs, in a buffer of 136 bytes.
const INLINE_LEN: usize = 128;

#[derive(Clone)]
pub(super) enum Buffer {
    Inline(ArrayString<INLINE_LEN>),
    Heap(String),
}

impl Buffer {
    #[inline]
    pub(super) fn new() -> Self {
        Self::Inline(ArrayString::new())
    }

    #[inline]
    pub(super) fn as_str(&self) -> &str {
        match self {
            Self::Inline(text) => text,
            Self::Heap(text) => text,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, more: &str) {
        if let Self::Inline(text) = self
            && text.try_push_str(more).is_ok()
        {
            return;
        }
        self.push_on_heap(more);
    }

    #[cold]
    fn push_on_heap(&mut self, more: &str) {
        match self {
            Self::Inline(text) => *self = Self::Heap([text.as_str(), more].concat()),
            Self::Heap(text) => text.push_str(more),
        }
    }
}

impl fmt::Write for Buffer {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.push(more);
        Ok(())
    }
}
