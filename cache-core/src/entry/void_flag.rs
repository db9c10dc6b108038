//! A flag by which one invalidation reaches all that hold it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

/// Says that something which an entry or a load has read is no longer valid. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct VoidFlag(Arc<AtomicBool>);

impl VoidFlag {
    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }

    pub(crate) fn set(&self) {
        self.0.store(true, Ordering::Release);
    }

    pub(crate) fn downgrade(&self) -> WeakFlag {
        WeakFlag(Arc::downgrade(&self.0))
    }

    pub(super) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// A [`VoidFlag`] that is not kept alive.
pub(crate) struct WeakFlag(Weak<AtomicBool>);

impl WeakFlag {
    pub(crate) fn upgrade(&self) -> Option<VoidFlag> {
        self.0.upgrade().map(VoidFlag)
    }

    pub(crate) fn is_held(&self) -> bool {
        self.0.strong_count() > 0
    }
}
