//! The database behind a fleet.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// What a load or a write of a row gives.
pub type Answer = Result<Option<u64>, Failure>;

/// An error that cannot be cloned, so no caller can be given another's.
#[derive(Debug, PartialEq, Eq)]
pub struct Failure;

/// Rows that each hold a version, 1 at first. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Origin(Arc<Mutex<Rows>>);

#[derive(Debug, Default)]
struct Rows {
    versions: HashMap<u64, u64>,
    loads: usize,
}

impl Origin {
    /// Reads a row, and counts that.
    #[expect(clippy::must_use_candidate, reason = "being counted is a use")]
    pub fn load(&self, id: u64) -> u64 {
        let mut rows = self.0.lock();
        rows.loads += 1;
        rows.versions.get(&id).copied().unwrap_or(1)
    }

    /// Changes a row, and tells no cache.
    pub fn commit(&self, id: u64, version: u64) {
        self.0.lock().versions.insert(id, version);
    }

    /// How many rows have been read.
    #[must_use]
    pub fn loads(&self) -> usize {
        self.0.lock().loads
    }
}
