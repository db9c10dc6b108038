//! Keeps what threads write apart from what they only read.

use std::ops::Deref;

/// A value on CPU cache lines of its own. A write to it then slows no other thread's use of its neighbours.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(crate) struct OwnLine<T>(pub(crate) T);

impl<T> Deref for OwnLine<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}
