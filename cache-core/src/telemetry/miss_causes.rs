//! Why reads miss.

use serde::Serialize;

/// The reads that one level could not answer, by what became of the key's last entry there.
///
/// The split is an estimate. An instance remembers up to 2,048 of a cache's recent keys, and a sample
/// that stands for about a million.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MissCauses {
    /// This instance knows of no earlier entry that the reader could use. The key is new to it, or its
    /// values are not stored.
    pub first_seen: u64,
    /// The entry's time had run out, or the instance could not confirm that it was current.
    pub expired: u64,
    /// A write had reached its key, a tag, its cache or a dependency, or a failover or a lost message
    /// had voided it.
    pub invalidated: u64,
    /// It would have been fresh, but the level had dropped it to make room.
    pub pushed_out: u64,
}

/// One of the fields of [`MissCauses`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum MissCause {
    #[default]
    FirstSeen,
    Expired,
    Invalidated,
    PushedOut,
}

impl MissCause {
    /// Undoes `as u8`.
    pub(crate) fn from_index(index: u8) -> Self {
        let all = [
            Self::FirstSeen,
            Self::Expired,
            Self::Invalidated,
            Self::PushedOut,
        ];
        all.into_iter()
            .find(|&it| it as u8 == index)
            .unwrap_or_default()
    }
}
