//! The codecs and their names.

use serde::{Deserialize, Serialize};

/// How values are written to L2.
///
/// This is a preference. A value that the codec would not give back unchanged is written with
/// another, and each entry names its codec, so instances need not agree on one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Codec {
    /// The most compact, and the default. Needs the `bincode` feature.
    #[cfg(feature = "bincode")]
    #[default]
    Bincode,
    /// MessagePack with named fields. The default without the `bincode` feature.
    #[cfg_attr(not(feature = "bincode"), default)]
    MessagePack,
    /// JSON, for reading entries by eye.
    Json,
}

impl Codec {
    /// In the order in which they stand in for one another.
    pub(super) const ALL: &[Self] = &[
        Self::MessagePack,
        #[cfg(feature = "bincode")]
        Self::Bincode,
        Self::Json,
    ];

    /// The number that names this codec in a stored entry.
    pub(crate) fn id(self) -> u8 {
        match self {
            #[cfg(feature = "bincode")]
            Self::Bincode => 1,
            Self::MessagePack => 2,
            Self::Json => 3,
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
