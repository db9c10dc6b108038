//! Finds a call site's binding without a lock or a hash.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crate::instance::Binding;

/// Numbers a call site, the first time that it runs.
pub(crate) struct SiteId(OnceLock<usize>);

impl SiteId {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    fn number(&self) -> usize {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        *self.0.get_or_init(|| NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

type Row = Box<[OnceLock<Arc<Binding>>]>;

/// Row `n` holds the sites numbered from `2^n`, so the table grows and nothing in it moves.
pub(super) struct Sites([OnceLock<Row>; usize::BITS as usize]);

impl Sites {
    pub(super) fn new() -> Self {
        Self(std::array::from_fn(|_| OnceLock::new()))
    }

    #[inline]
    pub(super) fn cell(&self, site: &SiteId) -> &OnceLock<Arc<Binding>> {
        let number = site.number();
        let row = number.ilog2() as usize;
        let first = 1 << row;
        let cells = self.0[row].get_or_init(|| (0..first).map(|_| OnceLock::new()).collect());
        &cells[number - first]
    }
}
