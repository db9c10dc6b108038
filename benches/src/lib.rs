//! What the benchmarks share: a server, values, and a fair way to compare.

pub mod bench;
#[path = "../../tests/src/cluster.rs"]
pub mod cluster;
pub mod delay;
pub mod product;
pub mod race;
#[path = "../../tests/src/server.rs"]
pub mod server;
