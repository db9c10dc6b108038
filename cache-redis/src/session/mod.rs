//! The store contract, in terms of commands and scripts.

#[cfg(feature = "write-behind")]
pub(crate) mod behind;
mod command;
mod contract;
mod habits;
mod handovers;
mod heartbeat;
mod link;
mod nonce;
mod parse;
mod sender;
mod state;
mod step;
mod write;

pub(crate) use state::RedisSession;
