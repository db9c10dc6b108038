//! Writes that the origin does not have yet: how they are stored and read, and the workers that
//! flush them.

mod encrypted;
mod error;
mod flush_worker;
mod flusher;
mod format;
mod pending_value;
mod queue;
pub(crate) mod sink;
mod writer;

pub use error::{Error, ErrorKind};
pub(crate) use flush_worker::FlushWorkers;
pub(crate) use format::{PendingWrite, UnreadableWrite};
pub(crate) use pending_value::StoredValues;
pub use sink::Update;
pub(crate) use writer::Writer;
