//! The formats of what is stored in Redis and published through it. The Lua scripts read and write
//! the same formats, so the two must change together.

mod keyspace;
pub(crate) mod message;
mod number;
pub(crate) mod slot;

pub(crate) use keyspace::Keyspace;
pub(crate) use number::{
    from_hex, from_micros, hex, millis, parse_position, write_hex, write_position,
};
