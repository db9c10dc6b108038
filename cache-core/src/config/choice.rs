//! Settings that choose between behaviours.

use cache_settings::words;
use serde::{Deserialize, Serialize};

/// When the other instances see a write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Consistency {
    /// Shortly after the write returns, and within `degraded_ttl` even if messages are lost.
    #[default]
    Eventual,
    /// Before the write returns.
    Strict,
}

/// What becomes of the entries of a server that may have lost writes in a failover or a restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AfterFailover {
    /// They are void.
    #[default]
    Clear,
    /// They stay, and the instances make the lost invalidations again. One that only dead processes
    /// knew of stays lost. Those of a strict cache are void all the same.
    Replay,
}

/// Which entries a full L1 keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum L1Policy {
    /// The entries that are used most often. A scan over cold keys does not displace the hot ones.
    #[default]
    TinyLfu,
    /// The entries that were used most recently.
    Lru,
}

/// How values are written to L2.
///
/// This is a preference. A value that the codec would not give back unchanged is written with
/// another, and each entry names its codec, so instances need not agree on one.
///
/// A value is not stored if it nests over 128 levels deep, where each collection, struct, newtype and
/// `Some` is one. Inside a tagged or untagged enum or a flattened struct, a struct or map counts as
/// four. Decoding also stops at 768 KiB of stack. A cache without L2 never decodes, so it keeps any
/// value that serializes.
///
/// A value that differs from its decoded copy, by `PartialEq` or `Debug`, stays in L1: a put of it
/// evicts, and a write-behind `set` fails. A skipped field at its default, the order of a `HashMap` and
/// a NaN make no difference.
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
    /// Not a setting. It is the last resort for values such as `Some(None)`: MessagePack, after a
    /// count of the `Some`s around each of its nils.
    #[doc(hidden)]
    #[serde(skip)]
    MessagePackWithSomes,
}

words!(Consistency, r#""eventual" or "strict""#, {
    "eventual" => Self::Eventual,
    "strict" => Self::Strict,
});

words!(AfterFailover, r#""clear" or "replay""#, {
    "clear" => Self::Clear,
    "replay" => Self::Replay,
});

words!(L1Policy, r#""tinylfu" or "lru""#, {
    "tinylfu" => Self::TinyLfu,
    "lru" => Self::Lru,
});

const CODECS: &str = if cfg!(feature = "bincode") {
    r#""bincode", "messagepack" or "json""#
} else {
    r#""messagepack" or "json"; "bincode" needs the `bincode` feature of cache-core"#
};

words!(Codec, CODECS, {
    #[cfg(feature = "bincode")]
    "bincode" => Self::Bincode,
    "messagepack" => Self::MessagePack,
    "json" => Self::Json,
});
