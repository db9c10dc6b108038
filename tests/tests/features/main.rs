//! What a cache does only when it is asked to: groups, freshness, limits, batches, nested reads, replicas
//! and the audit. Also how it explains its misses.

mod audit;
mod batches;
mod blocking;
mod encryption;
mod feeds;
#[cfg(feature = "bloom")]
mod filter;
mod freshness;
mod groups;
mod limits;
mod miss_causes;
mod nested;
mod replicas;
mod spans;
mod warm_up;
