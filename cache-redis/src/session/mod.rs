//! The store contract, in terms of commands and scripts.

mod batcher;
#[cfg(feature = "write-behind")]
pub(crate) mod behind;
mod claims;
mod contract;
mod large_caches;
mod nonce;
mod parse;
mod reads;
mod sender;
mod stamps;
mod state;
mod write;

pub(crate) use state::RedisSession;
