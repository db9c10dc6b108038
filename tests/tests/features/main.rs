//! What a cache does only when it is asked to: groups, freshness, limits, batches, nested reads and replicas.

mod batches;
#[cfg(feature = "bloom")]
mod filter;
mod freshness;
mod groups;
mod limits;
mod nested;
mod replicas;
mod spans;
mod warm_up;
