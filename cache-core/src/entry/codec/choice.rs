//! The order in which codecs are tried, and the numbers that name them in stored entries.

use crate::config::Codec;

impl Codec {
    /// In the order in which they are tried after the preferred one.
    pub(super) const ALL: &[Self] = &[
        Self::MessagePack,
        #[cfg(feature = "bincode")]
        Self::Bincode,
        Self::Json,
        Self::MessagePackWithSomes,
    ];

    /// The number that names this codec in a stored entry.
    pub(crate) fn id(self) -> u8 {
        match self {
            #[cfg(feature = "bincode")]
            Self::Bincode => 1,
            Self::MessagePack => 2,
            Self::Json => 3,
            Self::MessagePackWithSomes => 4,
        }
    }

    pub(crate) fn from_id(id: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|codec| codec.id() == id)
    }

    pub(super) fn and_fallbacks(self) -> impl Iterator<Item = Self> {
        let others = Self::ALL
            .iter()
            .copied()
            .filter(move |&codec| codec != self);
        std::iter::once(self).chain(others)
    }
}
