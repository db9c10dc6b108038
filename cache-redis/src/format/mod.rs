//! What is stored in Redis and sent through it. The scripts hold the other half of each format.

pub(crate) mod message;
mod names;
mod number;
pub(crate) mod slot;

pub(crate) use names::Names;
pub(crate) use number::{from_hex, from_micros, hex, millis};
