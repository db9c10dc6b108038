//! Keeps the library's own types out of the proof that a caller's future is `Send`.

use std::borrow::{Borrow, BorrowMut};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// A boxed `T` that the compiler takes as `Send` without a look inside. Each level of fields that
/// it looks through counts against the caller's recursion limit, which nested functions need.
pub(crate) struct Opaque<T>(Box<dyn BorrowMut<T> + Send>);

impl<T: Send + 'static> Opaque<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Box::new(value))
    }
}

impl<T> Deref for Opaque<T> {
    type Target = T;

    fn deref(&self) -> &T {
        (*self.0).borrow()
    }
}

impl<T> DerefMut for Opaque<T> {
    fn deref_mut(&mut self) -> &mut T {
        (*self.0).borrow_mut()
    }
}

/// An `Arc<T>` that is opaque in the same way.
pub(crate) struct OpaqueArc<T>(Arc<dyn Borrow<T> + Send + Sync>);

impl<T: Send + Sync + 'static> From<Arc<T>> for OpaqueArc<T> {
    fn from(value: Arc<T>) -> Self {
        Self(value)
    }
}

impl<T> Deref for OpaqueArc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        (*self.0).borrow()
    }
}
