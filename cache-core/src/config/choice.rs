//! Settings that choose between behaviours.

/// When the other instances follow a write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Consistency {
    /// Shortly after it returns, and within `degraded_ttl` even if messages are lost.
    #[default]
    Eventual,
    /// Before it returns.
    Strict,
}

/// Which entries a full L1 keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum L1Policy {
    /// Those used most often. A scan over cold keys does not displace the hot ones.
    #[default]
    TinyLfu,
    /// Those used most recently.
    Lru,
}
